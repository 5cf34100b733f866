#include "cli/plan/gantt_chart.h"

#include <algorithm>

#include "cli/plan/axis.h"
#include "cli/plan/choices.h"
#include "cli/plan/markup.h"
#include "os/text.h"

namespace taskbag::cli {

namespace {

using planner::Millis;
using planner::Schedule;

constexpr double width = 1160;
constexpr double left = 130;
constexpr double top = 24;
constexpr double label_height = 11;

class GanttChart {
 public:
  GanttChart(const planner::Problem& problem, const Schedule& plan) : problem_(problem), plan_(plan) {
    Millis end = std::max<Millis>(plan.score.makespan, 1);
    double cores = 0;
    for (const Schedule::Machine& machine : plan.machines) {
      end = std::max(end, machine.released);
      cores += type_of(machine).cores;
    }
    time_ = {.high = static_cast<double>(end), .from = left, .to = width - 24};
    const double lane = std::clamp(640 / cores, 3.0, 20.0);
    // Past a hundred machines, rows get too thin to label each, to keep the chart short.
    const double squeeze = std::clamp(100 / static_cast<double>(plan.machines.size()), 0.3, 1.0);
    for (const Schedule::Machine& machine : plan.machines) {
      const double height = std::clamp(lane * type_of(machine).cores, label_height, 320.0);
      rows_.push_back({bottom_, height * squeeze});
      bottom_ += (height + std::min(lane / 2, 5.0)) * squeeze;
    }
  }

  std::string draw(TaskDetail detail) {
    emit(svg_, R"(<svg class="gantt" viewBox="0 0 {} {:.0f}" aria-label="Tasks by machine">)", width, bottom_ + 20);
    for (const auto& [at, label] : time_.ticks(80)) {
      emit(svg_, R"(<path class="grid" d="M{:.1f} {}V{:.1f}"/>)", at, top - 5, bottom_);
      for (const double y : {top - 10, bottom_ + 14}) {
        emit(svg_, R"(<text class="mid" x="{:.1f}" y="{:.1f}">{}</text>)", at, y, label);
      }
    }
    for (std::size_t machine = 0; machine < rows_.size(); ++machine) draw_machine(machine);
    for (std::size_t workflow = 0; workflow < plan_.finishes.size(); ++workflow) draw_finish(workflow);
    for (std::size_t workflow = 0; workflow < plan_.finishes.size(); ++workflow) draw_workflow(workflow, detail);
    return std::move(svg_) + "</svg>\n";
  }

 private:
  struct Band {
    double y = 0;
    double height = 0;
  };
  struct Box {
    double x = 0;
    double width = 0;
    Band band;
  };

  const planner::MachineType& type_of(const Schedule::Machine& machine) const { return problem_.types()[machine.type]; }
  double x(Millis time) const { return time_.pixel(static_cast<double>(time)); }
  Box box(Millis start, Millis end, Band band) const { return {x(start), std::max(x(end) - x(start), 0.6), band}; }

  // A little smaller than its time and cores, so that neighbours stand apart.
  Box bar(const Schedule::Task& task) const {
    const Band& row = rows_[task.machine];
    const double lane = row.height / type_of(plan_.machines[task.machine]).cores;
    const double gap = std::min(lane / 8, 1.5);
    Box bar = box(task.start, task.end, {row.y + (lane * task.core) + gap, (lane * task.cores) - (2 * gap)});
    bar.width -= std::min(bar.width / 6, 1.0);
    return bar;
  }

  void draw_box(const Box& box, std::string_view attributes, std::string_view tooltip) {
    emit(svg_, R"(<rect{} x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"><title>{}</title></rect>)", attributes,
         box.x, box.band.y, box.width, box.band.height, escaped(tooltip));
  }

  void draw_machine(std::size_t index) {
    const Schedule::Machine& machine = plan_.machines[index];
    const planner::MachineType& type = type_of(machine);
    const Band& row = rows_[index];
    if (const double middle = row.y + (row.height / 2); middle >= last_label_ + label_height) {
      last_label_ = middle;
      emit(svg_, R"(<text class="end" x="{}" y="{:.1f}" dy="4">{} #{}</text>)", left - 8, middle,
           escaped(printable(type.name, 12)), index);
    }
    draw_box(box(machine.rented, machine.released, row), R"( class="rented")",
             fmt::format("{} #{}, {}: rented from {} to {} for {}", type.name, index, os::counted(type.cores, "core"),
                         time_text(machine.rented), time_text(machine.released), money_text(machine.money)));
    if (type.boot == 0) return;
    draw_box(box(machine.rented, machine.rented + type.boot, row), R"( class="boot")",
             "Boots for " + time_text(type.boot));
  }

  void draw_finish(std::size_t workflow) {
    const Millis finish = plan_.finishes[workflow];
    emit(svg_, R"(<path class="finish" stroke="{}" d="M{:.1f} {}V{:.1f}"><title>{} ends at {}</title></path>)",
         workflow_colour(workflow), x(finish), top - 5, bottom_, escaped(problem_.workflows()[workflow].name),
         time_text(finish));
  }

  void draw_named_bar(TaskIndex index) {
    constexpr double letter_width = 6;
    const Schedule::Task& task = plan_.tasks[index];
    const std::string& id = problem_.task(index).id;
    const Box shape = bar(task);
    draw_box(shape, "",
             fmt::format("{} of {}: {} to {}", id, problem_.workflows()[problem_.workflow_of(index)].name,
                         time_text(task.start), time_text(task.end)));
    if (shape.band.height < label_height || shape.width < letter_width * static_cast<double>(id.size() + 1)) return;
    emit(svg_, R"(<text class="task" x="{:.1f}" y="{:.1f}">{}</text>)", shape.x + 4,
         shape.band.y + (shape.band.height / 2) + 3.5, escaped(id));
  }

  void draw_workflow(std::size_t workflow, TaskDetail detail) {
    const std::string name = escaped(problem_.workflows()[workflow].name);
    emit(svg_, R"(<g fill="{}">)", workflow_colour(workflow));
    std::string outline;
    for (TaskIndex task = problem_.first_task(workflow); task < problem_.first_task(workflow + 1); ++task) {
      if (detail == TaskDetail::named_bars) draw_named_bar(task);
      if (detail != TaskDetail::plain_bars) continue;
      const Box shape = bar(plan_.tasks[task]);
      emit(outline, "M{0:.1f} {1:.1f}h{2:.1f}v{3:.1f}h-{2:.1f}z", shape.x, shape.band.y, shape.width,
           shape.band.height);
    }
    if (!outline.empty()) emit(svg_, R"(<path d="{}"><title>{}</title></path>)", outline, name);
    svg_ += "</g>\n";
  }

  const planner::Problem& problem_;
  const Schedule& plan_;
  Axis time_;
  std::vector<Band> rows_;
  double bottom_ = top;
  double last_label_ = 0;
  std::string svg_;
};

}  // namespace

std::string gantt_chart(const planner::Problem& problem, const Schedule& plan, TaskDetail detail) {
  return GanttChart(problem, plan).draw(detail);
}

}  // namespace taskbag::cli
