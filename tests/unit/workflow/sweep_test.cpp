#include "workflow/sweep.h"

#include <fcntl.h>

#include "drafts.h"
#include "workflow/command.h"

namespace taskbag::workflow {
namespace {

using namespace std::string_literals;

std::vector<pb::Command> commands(const SweepInput& input) {
  const Draft draft = draft_sweep(input);
  const auto width = static_cast<std::size_t>(draft.spec.columns_size());
  std::vector<pb::Command> all;
  for (const pb::Tasks& part : draft.parts) {
    const Words cells = split(part.cells());
    const std::vector<std::string_view> views(cells.begin(), cells.end());
    EXPECT_EQ(cells.size(), part.count() * width);
    for (std::size_t row = 0; row < part.count(); ++row) {
      all.push_back(expand(draft.spec.sweep(), std::span(views).subspan(row * width, width)));
    }
  }
  return all;
}

// Each task's arguments after the program, joined by "|".
Words arguments(const SweepInput& input) {
  Words all;
  for (const pb::Command& command : commands(input)) {
    all.emplace_back();
    for (int i = 1; i < command.argv_size(); ++i) all.back() += (i > 1 ? "|" : "") + command.argv(i);
  }
  return all;
}

std::string refused(const SweepInput& input) {
  return refusal([&] { draft_sweep(input); });
}

SweepInput range(const std::string& text) { return {.ranges = {text}, .command = {"echo", "{}"}}; }

class Sweep : public InScratch {
 protected:
  static SweepInput csv(std::string_view table, const Words& command = {"echo", "{alpha}", "{beta}"}) {
    return {.csv_files = {write("runs.csv", table)}, .command = command};
  }
};

TEST_F(Sweep, RangesStepPadAndGoBelowZero) {
  EXPECT_THAT(arguments(range("-1..1")), ElementsAre("-1", "0", "1"));
  EXPECT_THAT(arguments(range("0..11..5")), ElementsAre("0", "5", "10"));
  EXPECT_THAT(arguments(range("i=008..10")), ElementsAre("008", "009", "010"));
  EXPECT_THAT(arguments(range("3..1..-2")), ElementsAre("3", "1"));
  EXPECT_THAT(arguments(range("1..0")), IsEmpty());
  EXPECT_THAT(refused(range("5..1")), HasSubstr("Write 5..1..-1"));
  for (const char* text : {"10", "1..", "1..2..", "1...3", "a..z", "1..5..0", "1..99999999999999999999"}) {
    EXPECT_THAT(refused(range(text)), HasSubstr("is not a range")) << text;
  }
}

TEST_F(Sweep, SeveralSourcesGiveTheirCrossProduct) {
  const SweepInput input{.ranges = {"1..2"},
                         .line_files = {"f=" + write("list", "x\n")},
                         .params = {"p=a,b"},
                         .command = {"/bin/echo", "{n}{f}{p}"}};
  EXPECT_THAT(arguments(input), ElementsAre("1xa", "1xb", "2xa", "2xb"));
  EXPECT_THAT(words(draft_sweep(input).spec.columns()), ElementsAre("n", "f", "p"));
  EXPECT_EQ(draft_sweep(input).spec.name(), "echo");
  EXPECT_THAT(refused({.ranges = {"1..2", "3..4"}, .command = {"a"}}), HasSubstr(R"(both have a column "n")"));
  EXPECT_THAT(refused({.ranges = {"1..2", "m=3..4"}, .command = {"a", "{}"}}), HasSubstr(R"(any of "n" and "m")"));
}

TEST_F(Sweep, WithoutASourceThereIsOneLiteralTask) {
  EXPECT_THAT(arguments({.command = {"echo", "{}", "{{x}}", ""}}), ElementsAre("{}|{{x}}|"));
}

TEST_F(Sweep, AValueIsNeverAppended) {
  EXPECT_THAT(arguments({.ranges = {"1..2"}, .command = {"sleep", "1"}}), ElementsAre("1", "1"));
  EXPECT_THAT(draft_sweep({.ranges = {"1..2"}, .command = {"true"}}).warnings, IsEmpty());
  EXPECT_THAT(draft_sweep({.params = {"p=a"}, .command = {"true"}}).warnings, ElementsAre(HasSubstr("no placeholder")));
}

TEST_F(Sweep, LinesLoseOnlyTheirEndings) {
  SweepInput input{.line_files = {write("a=b", "\xEF\xBB\xBF one \r\n\r\n  \n\xFFtwo")}, .command = {"echo", "{line}"}};
  EXPECT_THAT(arguments(input), ElementsAre(" one ", "\xFFtwo"));
  write("a=b", "a\nb\0c\r\0"s);
  EXPECT_THAT(refused(input), HasSubstr("line 2: there is a NUL byte"));
  input.nul_separated = true;
  EXPECT_THAT(arguments(input), ElementsAre("a\nb", "c\r"));
}

TEST_F(Sweep, ADashIsStandardInput) {
  const os::Fd saved(::dup(STDIN_FILENO));
  ::dup2(os::open_file(write("list", "a\nb\n"), O_RDONLY).get(), STDIN_FILENO);
  EXPECT_THAT(arguments({.line_files = {"-"}, .command = {"echo", "{}"}}), ElementsAre("a", "b"));
  ::dup2(saved.get(), STDIN_FILENO);
  EXPECT_THAT(refused({.line_files = {"x=-"}, .csv_files = {"-"}, .command = {"a"}}), HasSubstr("only once"));
}

TEST_F(Sweep, BracesForOtherProgramsGetThrough) {
  for (const char* word : {"{print $1}", "{a: .b}", "${HOME}", "{1..3}", "{a,b}", R"({"a":{"b":1}})", "{{.Id}}", "{"}) {
    EXPECT_THAT(arguments({.params = {"p=v"}, .command = {"x", word}}), ElementsAre(word));
  }
  EXPECT_THAT(arguments({.params = {"p=v"}, .command = {"x", "{{p}}{{}}{{print}}", R"({"k":{p}})"}}),
              ElementsAre(R"({p}{}{print}|{"k":v})"));
  EXPECT_THAT(refused({.params = {"p=v"}, .command = {"x", "{.}.png"}}), HasSubstr("write {{.}}"));
}

TEST_F(Sweep, AMistypedColumnIsRefusedWithASuggestion) {
  EXPECT_THAT(refused(csv("alpha;beta\n1;2\n", {"echo", "{alhpa}"})),
              AllOf(HasSubstr(R"(runs.csv has no column "alhpa". Did you mean "alpha"?)"), HasSubstr("{{alhpa}}")));
  EXPECT_THAT(refused(csv("time (s),b\n1,2\n", {"echo", "{time (ms)}"})), HasSubstr("mean \"time (s)\"?"));
  EXPECT_THAT(arguments(csv("Time (s),a,A\n1,2,3\n", {"echo", "{time (s)}", "{A}"})), ElementsAre("1|3"));
  EXPECT_THAT(refused(csv("ab,AB\n1,2\n", {"echo", "{Ab}"})), HasSubstr("letter case"));
}

TEST_F(Sweep, TablesAsPeopleSaveThemGiveTheCleanResult) {
  for (const char* table : {
           "alpha,beta\n1,x y\n2,z",
           "alpha;beta\n1;x y\n2;z\n",
           "alpha\tbeta\r1\tx y\r2\tz\r",
           "\xEF\xBB\xBF\"alpha\",\"beta\"\r\n\"1\",\"x y\"\r\n2,z\r\n",
           "\n,\nalpha,beta\n\n1,x y\n , \n2,z\n,\n",
           "Runs\n\nalpha,beta\n1,x y\n2,z\n",
           "Runs, March\nalpha,beta\n1,x y\n2,z\n",
           "Alpha;;\nalpha;beta;\n1;x y;\n2;z\n",
           "sep=:\nalpha:beta\n1:x y\n2:z\n",
           " ALPHA , Beta\n1,x y\n2,z\n",
           ",beta,alpha\n0,x y,1\n1,z,2\n",
       }) {
    EXPECT_THAT(arguments(csv(table)), ElementsAre("1|x y", "2|z")) << table;
    if (!std::string_view(table).starts_with("Runs,")) {
      EXPECT_THAT(arguments(csv(table, {"echo", "{alpha}"})), ElementsAre("1", "2")) << table;
      EXPECT_EQ(arguments(csv(table, {"true"})).size(), 2) << table;
    }
  }
}

TEST_F(Sweep, CellsArriveByteForByte) {
  EXPECT_THAT(arguments(csv("alpha,beta\n a ,\"b,\"\"\r\nc\"\n5\" \"\"disk,\n{beta},\xE9\n")),
              ElementsAre(" a |b,\"\r\nc", "5\" \"\"disk|", "{beta}|\xE9"));
  EXPECT_THAT(arguments(csv("alpha;beta\n1,5;2,5\n")), ElementsAre("1,5|2,5"));
  EXPECT_THAT(arguments(csv("name\na;b\nc;d\n", {"echo", "{name}"})), ElementsAre("a;b", "c;d"));
}

TEST_F(Sweep, ADataRowIsNotTakenForTheHeader) {
  EXPECT_THAT(refused(csv("name,kind\nx,file\ny,folder\n", {"echo", "{file}"})), HasSubstr(R"(no column "file")"));
  EXPECT_THAT(refused(csv("# Source: x\nname\nx\n", {"echo", "{}"})), HasSubstr("may be the header, or a title"));
  EXPECT_THAT(refused(csv("Title\n\nname\nx\n", {"echo", "{}"})), HasSubstr("may be the header, or a title"));
}

TEST_F(Sweep, WhatMayNotBeMeantAsDataGetsAWarning) {
  EXPECT_THAT(draft_sweep(csv("alpha,beta\nx,1\ny,2\nz,3\n")).warnings, IsEmpty());
  EXPECT_THAT(draft_sweep(csv("alpha,beta\n,kg\ny,2\nTotal,2\n")).warnings,
              ElementsAre(HasSubstr("looks like units"), HasSubstr("looks like a total")));
  EXPECT_THAT(draft_sweep(csv("alpha,beta\n1, 2\n")).warnings, ElementsAre(HasSubstr("with a space")));
  EXPECT_THAT(draft_sweep({.line_files = {write("list", "a \n")}, .command = {"echo", "{}"}}).warnings,
              ElementsAre(HasSubstr("with a space")));
}

TEST_F(Sweep, ABrokenTableIsRefusedWithItsLine) {
  EXPECT_THAT(refused(csv("alpha,beta\r\n\"1\r\n\",2\r\n3\r\n")), HasSubstr("line 4: this row has 1 cell, but"));
  EXPECT_THAT(refused(csv("alpha,beta\n1,2,3\n")), HasSubstr("line 2: this row has 3 cells"));
  EXPECT_THAT(refused(csv("alpha,beta\n1,\"2\n3,4\n")), HasSubstr("line 2: a quote is never closed"));
  EXPECT_THAT(refused(csv("alpha,beta\n1,\"2\n3,\"4\"\n")), HasSubstr("line 2: a quote is not closed"));
  EXPECT_THAT(refused(csv("alpha,beta\n1, \"2\"\n")), HasSubstr("line 2: a space stands before a quote"));
  EXPECT_THAT(refused(csv("alpha,beta,alpha\n1,2,3\n")), HasSubstr(R"(two columns called "alpha")"));
  EXPECT_THAT(refused(csv("alpha,beta\n1,2\nalpha,beta\n")), HasSubstr("line 3: this row repeats the header"));
  EXPECT_THAT(refused(csv("\xFF\xFEx")), HasSubstr("UTF-16"));
  EXPECT_THAT(refused({.csv_files = {"absent.csv"}, .command = {"a"}}), HasSubstr("absent.csv: No such file"));
}

TEST_F(Sweep, AnEmptyTableIsAJobOfNoTasks) {
  for (const char* table : {"", "alpha,beta\n"}) {
    const Draft draft = draft_sweep(csv(table));
    EXPECT_THAT(draft.parts, IsEmpty());
    EXPECT_THAT(draft.warnings, ElementsAre(HasSubstr("no rows")));
  }
}

TEST_F(Sweep, LargeSweepsComeInPartsAndMeetTheLimits) {
  const Draft draft = draft_sweep({.ranges = {"1..300", "m=1..600"}, .command = {"true"}});
  std::size_t tasks = 0;
  for (const pb::Tasks& part : draft.parts) {
    EXPECT_LE(part.ByteSizeLong(), 512 * KiB);
    tasks += part.count();
  }
  EXPECT_EQ(tasks, 180'000);
  EXPECT_THAT(refused(range("1..20000001")), HasSubstr("20,000,000 tasks"));
  EXPECT_THAT(refused({.ranges = {"1..5000", "m=1..5000"}, .command = {"a"}}), HasSubstr("20,000,000 tasks"));
  const std::string large = "p=" + std::string(MiB, 'x');
  EXPECT_THAT(refused({.ranges = {"1..2000"}, .params = {large}, .command = {"a"}}), HasSubstr("more than 1G"));
  EXPECT_THAT(refused({.params = {large}, .command = {"a", "{}{}{}"}}), HasSubstr("Row 1 has a command of 3M"));
}

TEST_F(Sweep, ACellStaysTextWhereverItStandsInAScript) {
  const std::string cell = "a  'b' \"c\" $HOME $(echo d) `echo e` * \\ ;\nEOF\n)";
  const std::string list = write("list", cell);
  for (const char* script : {
           "printf %s {}",
           R"(printf %s "{}")",
           "printf %s '{}'",
           R"sh(printf %s "$(printf %s {})")sh",
           R"sh(printf %s "$( (:); printf %s '{}')")sh",
           R"sh(: "it's" \' ${x:-"}"} $((1 << 2)); printf %s {})sh",
           "# it's\nprintf %s {}",
           "f() { printf %s {}; }; set -- x; f y",
           "case a in a) printf %s {};; esac",
           "head -c -1 <<EOF\n{}\nEOF",
           ": <<'A' <<-B\nit's\nA\n\t\"\n\tB\nprintf %s {}",
       }) {
    const auto all = commands({.line_files = {list}, .shell = true, .nul_separated = true, .command = {script}});
    EXPECT_EQ(run(all.at(0)), cell) << script;
  }
}

TEST_F(Sweep, AScriptIsTheWordsJoined) {
  const SweepInput input{.ranges = {"20..20"}, .shell = true, .command = {"/bin/echo $(({} + 1))", "$#", "|", "cat"}};
  EXPECT_EQ(run(commands(input).at(0)), "21 0\n");
  EXPECT_EQ(draft_sweep(input).spec.name(), "echo");
}

TEST_F(Sweep, PlacesWhereACellWouldNotStayTextAreRefused) {
  for (const char* script : {"echo `echo {}`", "echo $(({} + 1))", "echo ${x:-{}}", "echo \\{}", "cat <<'E'\n{}\nE",
                             "cat <<{}", R"sh(echo "$(case a in a) echo {};; esac)")sh"}) {
    EXPECT_THAT(refused({.params = {"p=x"}, .shell = true, .command = {script}}), HasSubstr("would not keep {p}"))
        << script;
  }
}

TEST_F(Sweep, AnyTemplateExpandsWithoutItsCellsInTheScript) {
  const Words tokens{"$(", "$((", ")", "${", "}", "\"", "'", "`", "\\", "<<", "<<-", "\n", "#", "case ", "E", " "};
  const std::vector<std::string_view> row{"cell"};
  std::uint64_t state = 1;
  for (int round = 0; round < 3000; ++round) {
    pb::Template command;
    command.set_shell(true);
    pb::Template::Word& word = *command.add_words();
    for (int i = 0; i < 10; ++i) {
      state = (state * 6364136223846793005U) + 1;
      const std::size_t pick = (state >> 33U) % (tokens.size() + 3);
      pick < tokens.size() ? word.add_pieces()->set_text(tokens[pick]) : word.add_pieces()->set_column(0);
    }
    ASSERT_EQ(expand(command, row).argv(2).find("cell"), std::string::npos) << "round " << round;
  }
}

}  // namespace
}  // namespace taskbag::workflow
