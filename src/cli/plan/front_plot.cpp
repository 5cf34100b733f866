#include "cli/plan/front_plot.h"

#include <algorithm>

#include "cli/plan/axis.h"
#include "cli/plan/choices.h"
#include "cli/plan/markup.h"

namespace taskbag::cli {

namespace {

using planner::Schedule;

constexpr double width = 540;
constexpr double height = 380;
constexpr double left = 72;
constexpr double right = width - 20;
constexpr double top = 36;
constexpr double bottom = height - 46;

double time_of(const Schedule& plan) { return static_cast<double>(plan.score.makespan); }
double money_of(const Schedule& plan) { return plan.score.money; }
double unfairness_of(const Schedule& plan) { return plan.score.unfairness; }

std::pair<double, double> range(std::span<const Schedule> plans, double (*of)(const Schedule&)) {
  const auto [least, most] = std::ranges::minmax_element(plans, {}, of);
  return {of(*least), of(*most)};
}

// From pale for the fairest plan, at 0, to dark for the least fair, at 1.
std::string shade(double share) { return fmt::format("hsl(275,50%,{:.0f}%)", 95 - (share * 68)); }

void draw_axes(std::string& svg, const Axis& time, const Axis& money) {
  for (const auto& [x, label] : time.ticks(60)) {
    emit(svg, R"(<path class="grid" d="M{0:.1f} {1}V{2}"/><text class="mid" x="{0:.1f}" y="{3}">{4}</text>)", x, top,
         bottom, bottom + 16, label);
  }
  for (const auto& [y, label] : money.ticks(32)) {
    emit(svg, R"(<path class="grid" d="M{1} {0:.1f}H{2}"/><text class="end" x="{3}" y="{0:.1f}" dy="4">{4}</text>)", y,
         left, right, left - 7, label);
  }
  const auto scale = [](const Axis& axis) { return axis.is_logarithmic ? " (log scale)" : ""; };
  emit(svg, R"(<path class="axis" d="M{} {}V{}H{}"/>)", left, top, bottom, right);
  emit(svg, R"(<text class="mid name" x="{}" y="{}">Time until all workflows end{}</text>)", (left + right) / 2,
       height - 8, scale(time));
  emit(svg, R"svg(<text class="mid name" transform="rotate(-90)" x="{}" y="13">Money{}</text>)svg", -(top + bottom) / 2,
       scale(money));
}

void draw_key(std::string& svg, double fairest, double least_fair) {
  constexpr int steps = 10;
  constexpr double step_width = 12;
  constexpr double start = right - 45 - (steps * step_width);
  emit(svg, R"(<text class="end" x="{}" y="18"><tspan class="name">Unfairness</tspan> {:.2f}</text>)", start - 6,
       fairest);
  for (int step = 0; step < steps; ++step) {
    emit(svg, R"(<rect x="{}" y="8" width="{}" height="12" fill="{}"/>)", start + (step * step_width), step_width,
         shade(step / (steps - 1.0)));
  }
  emit(svg, R"(<text x="{}" y="18">{:.2f}</text>)", start + (steps * step_width) + 6, least_fair);
}

}  // namespace

std::string front_plot(std::span<const Schedule> plans) {
  const auto [fastest, slowest] = range(plans, time_of);
  const auto [cheapest, dearest] = range(plans, money_of);
  const auto [fairest, least_fair] = range(plans, unfairness_of);
  const Axis time = Axis{Axis::Unit::millis, fastest, slowest, left, right}.padded();
  const Axis money = Axis{Axis::Unit::money, cheapest, dearest, bottom, top}.padded();

  std::string svg = fmt::format(R"(<svg class="front" viewBox="0 0 {} {}" aria-label="The plans">)", width, height);
  draw_axes(svg, time, money);
  if (fairest < least_fair) draw_key(svg, fairest, least_fair);
  std::string on_top;  // Each point again, shown while it is chosen, so that no neighbour hides it.
  for (std::size_t number = 1; const Schedule& plan : plans) {
    const double share = fairest < least_fair ? (unfairness_of(plan) - fairest) / (least_fair - fairest) : 0;
    const std::string point =
        fmt::format(R"(<title>Plan {0}: {1}, money {2}, unfairness {3:.3f}</title>)"
                    R"(<circle class="dot" r="9" fill="{4}"/><text class="{5}" y="3.5">{0}</text>)",
                    number, time_text(plan.score.makespan), money_text(plan.score.money), plan.score.unfairness,
                    shade(share), share > 0.45 ? "on-dark" : "on-pale");
    const std::string place =
        fmt::format("translate({:.1f} {:.1f})", time.pixel(time_of(plan)), money.pixel(money_of(plan)));
    emit(svg, R"(<a href="#plan-{}" transform="{}">{}</a>)", number, place, point);
    emit(on_top, R"(<g class="chosen p{}" transform="{}"><circle class="ring" r="13"/>{}</g>)", number++, place, point);
  }
  return svg + on_top + "</svg>\n";
}

}  // namespace taskbag::cli
