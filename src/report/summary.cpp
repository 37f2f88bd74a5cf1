#include "report/summary.h"

#include <fmt/core.h>

#include "io/table.h"
#include "sculler/io/files.h"
#include "sculler/train/learner.h"

namespace sculler {

void Summary::after_epoch(Learner& learner) {
  if (learner.devices().rank() > 0) return;
  EpochRow widest;
  for (const EpochRow& row : learner.history()) {
    widest.train.merge(row.train);
    widest.eval.merge(row.eval);
  }
  const std::vector<std::string> names = columns_of(widest).names();
  std::string text = "epoch," + csv_line(names) + "\r\n";
  for (const EpochRow& row : learner.history()) {
    const Dict<double> columns = columns_of(row);
    text += std::to_string(row.epoch);
    for (const std::string& name : names)
      text += columns.contains(name) ? fmt::format(",{}", columns[name]) : ",";
    text += "\r\n";
  }
  store_text(location_, text);
}

}  // namespace sculler
