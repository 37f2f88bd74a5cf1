#include "sculler/report/plot.h"

#include "base/errors.h"
#include "report/chart.h"
#include "sculler/io/files.h"

namespace sculler {

void plot_lr_curve(const LrCurve& curve, const std::string& path) {
  if (curve.rates.size() < 2 || curve.losses.size() != curve.rates.size())
    refuse("there is no curve to plot; take one from Learner::lr_find");
  // An explosion would flatten the part that matters.
  const auto lowest = std::ranges::min_element(curve.losses);
  const double ceiling = 2 * *std::max_element(curve.losses.begin(), lowest + 1) - *lowest;
  Chart chart{
      .title = "smoothed loss", .x_label = "learning rate", .series = {{""}}, .is_x_logarithmic = true};
  for (size_t i = 0; i < curve.rates.size(); ++i)
    chart.series[0].points.emplace_back(curve.rates[i], std::min(curve.losses[i], ceiling));
  for (const auto& [name, rate] :
       {std::pair{"valley", curve.valley}, {"steep", curve.steep}, {"minimum", curve.minimum}})
    chart.marks.set(fmt::format("{} {:.2e}", name, rate), rate);
  store_text(path, draw_chart(chart));
}

}  // namespace sculler
