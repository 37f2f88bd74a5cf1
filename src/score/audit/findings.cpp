// An Audit as a page and as a table.

#include <fmt/format.h>

#include "report/chart.h"
#include "report/page.h"
#include "score/streamed_text.h"
#include "sculler/io/files.h"
#include "sculler/score/audit.h"

namespace sculler {
namespace {

using Suspects = std::vector<Audit::Picture>;

constexpr size_t kMostShownOfAKind = 200;
constexpr size_t kMostShownOfASet = 8;

std::string figures_of(const Audit& audit, Suspects shown, size_t most,
                       const std::function<std::string(const Audit::Picture&)>& remark) {
  const size_t all = shown.size();
  shown.resize(std::min(all, most));
  std::vector<int64_t> indices;
  std::ranges::transform(shown, std::back_inserter(indices), &Audit::Picture::index);
  const std::vector<std::string> jpegs = thumbnails_of(subset(audit.pictures, indices), audit.input);
  std::string html = "<div class='row' style='margin-bottom:14px'>";
  for (size_t i = 0; i < shown.size(); ++i) {
    html += fmt::format(
        "<figure><img alt='' src='data:image/jpeg;base64,{}'><figcaption><b>{}</b>{}<br><small>{}</small>"
        "</figcaption></figure>",
        jpegs[i], escaped(shown[i].label), escaped(remark(shown[i])), escaped(shown[i].file));
  }
  if (all > shown.size()) html += fmt::format("<small>The table has {} more.</small>", all - shown.size());
  return html + "</div>";
}

std::string audit_page(const Audit& audit) {
  std::string html = page_start("Audit") +
                     fmt::format(
                         "<p>{} pictures, and {} of their labels, were checked. These are suspects: look "
                         "before you change them.</p>",
                         audit.pictures.size, audit.judged);
  html += fmt::format("<h2>Likely wrong labels: {}</h2>", audit.wrong_labels.size()) +
          figures_of(audit, audit.wrong_labels, kMostShownOfAKind, [](const Audit::Picture& picture) {
            return ", perhaps " + (picture.suggested.empty() ? "none" : picture.suggested);
          });
  html += fmt::format("<h2>Sets of duplicates: {}</h2>", audit.duplicates.size());
  size_t shown = 0;
  for (const Suspects& copies : audit.duplicates) {
    if (shown >= kMostShownOfAKind) {
      html += "<p><small>The table has the rest.</small></p>";
      break;
    }
    html += figures_of(audit, copies, kMostShownOfASet, [](const Audit::Picture& picture) {
      return picture.split == "all" ? "" : " in " + picture.split;
    });
    shown += std::min(copies.size(), kMostShownOfASet);
  }
  return html + fmt::format("<h2>Outliers: {}</h2>", audit.outliers.size()) +
         figures_of(audit, audit.outliers, kMostShownOfAKind,
                    [](const Audit::Picture& /*picture*/) { return ""; }) +
         "</html>\n";
}

void write_audit_table(const Audit& audit, const WriteText& out) {
  const auto write = [&](const char* finding, const Suspects& pictures, const std::string& set) {
    for (const Audit::Picture& picture : pictures) {
      out(csv_line({finding, inert_cell(picture.file), inert_cell(picture.split), inert_cell(picture.label),
                    inert_cell(picture.suggested), set.empty() ? fmt::format("{:.4g}", picture.score) : "",
                    set}) +
          "\n");
    }
  };
  out("finding,file,split,label,suggested,score,set\n");
  write("wrong_label", audit.wrong_labels, "");
  for (size_t set = 0; set < audit.duplicates.size(); ++set)
    write("duplicate", audit.duplicates[set], std::to_string(set));
  write("outlier", audit.outliers, "");
}

}  // namespace

std::vector<std::string> write_audit(const Audit& audit, const std::string& stem) {
  return {store_streamed(stem + ".html", /*may_replace=*/false,
                         [&](const WriteText& out) { out(audit_page(audit)); }),
          store_streamed(stem + ".csv", /*may_replace=*/false,
                         std::bind_front(write_audit_table, std::cref(audit)))};
}

}  // namespace sculler
