#include <set>

#include "data/data.h"
#include "data/fixtures.h"
#include "data/pack/pack.h"
#include "data/preview.h"

namespace sculler::testing {
namespace {

/// Each sample's numbers, as text.
Strings values_of(const Data& data, const std::string& split = "all") {
  const Dataset& dataset = data.splits[split];
  Strings lines;
  for (int64_t index = 0; index < dataset.size; ++index) {
    EXPECT_EQ(dataset.label(index), 0);
    lines.push_back(values_text(dataset.values(index)));
  }
  return lines;
}

struct Values : ::testing::Test {
  Data open(const std::string& table, DataOptions options = {}) {
    write_pictures(folder, pictures);
    write_text(folder / "labels.csv", table);
    options.labels = {folder / "labels.csv"};
    return open_data(folder.path(), options);
  }

  std::string refusal(const std::string& table, const DataOptions& options = {}) {
    return error_of([&] { open(table, options); });
  }

  /// Makes pictures p0, p1 and so on, and gives a row for each.
  std::string rows(int count, const std::function<std::string(int)>& cells) {
    pictures.clear();
    std::string text;
    for (int row = 0; row < count; ++row) {
      pictures.push_back(fmt::format("p{}.png", row));
      text += fmt::format("p{},{}\n", row, cells(row));
    }
    return text;
  }

  TempFolder folder;
  Strings pictures = {"a.png", "b.png", "c.png"};
};

TEST_F(Values, ReadAlikeHoweverTheyAreWritten) {
  for (const char* table : {
           "id,age\na,1234.5\nb,-0.25\nc,2000\n",
           "id,age\na,1.2345e3\nb,-.25\nc,+2E+03\n",
           "id;age\na;1234,5\nb;−0,25\nc;2000\n",
           "id;age\na;1.234,5\nb;-0,25\nc;2.000\n",
           "id,age\na,\"1,234.5\"\nb,-0.250\nc,\"2,000\"\n",
           "id\tage\na\t1\u202F234,5\nb\t-0,25\nc\t2 000\n",
           "id;age\na;1'234.5\nb;-0.25\nc;2'000\nb;-0.250\n",
       }) {
    const Data data = open(table);
    EXPECT_THAT(values_of(data), ElementsAre("1234.5", "-0.25", "2000")) << table;
    EXPECT_THAT(data.classes, ElementsAre("age"));
  }
  EXPECT_THAT(values_of(open("id;age\na;1,234\nb;2,5\nc;3\n")), ElementsAre("1.234", "2.5", "3"));
  const Data bare = open("a 1.234\nb 2.500\nc 3.000\n");
  EXPECT_THAT(values_of(bare), ElementsAre("1.234", "2.5", "3"));
  EXPECT_THAT(bare.classes, ElementsAre("value"));
}

TEST_F(Values, AreRefusedWhereTheyCouldBeMisread) {
  EXPECT_THAT(refusal("id,age\na,1.5\nb,\"1,234\"\nc,2\n"),
              HasSubstr("'1,234' on line 3 under 'age' may be 1.234 or 1234"));
  EXPECT_THAT(refusal("id;age\na;1.234\nb;2.500\nc;3.000\n"), HasSubstr("'1.234' on line 2"));
  EXPECT_THAT(refusal("id,age\na,980\nb,2.500\nc,3.100\n"), HasSubstr("may be 2.5 or 2500"));
  EXPECT_THAT(refusal("id,age\na,\"2,5\"\nb,2.500\nc,3.100\n"), HasSubstr("may be 2.5 or 2500"));
  for (const char* cell :
       {"inf", "-Infinity", "1e39", "1e999", "old", "12 kg", "5%", "1.2.3", "(3)", "-", "0x10"}) {
    EXPECT_THAT(refusal(fmt::format("id,age\na,1.5\nb,{}\nc,2.5\n", cell)),
                HasSubstr(fmt::format("'{}' on line 3 under 'age' is ", cell)));
  }
  EXPECT_THAT(refusal("id,age\na,1.5\nb,2\nc,3\na,1.6\n"), HasSubstr("'1.5' on line 2 and '1.6' on line 5"));
  EXPECT_THAT(refusal("a,1,5\nb,2,25\nc,3,5\n", {.numbers = true}), HasSubstr("the columns 2, 3 could each"));
  EXPECT_THAT(refusal("id;kind\na;1,2\nb;1\nc;2\n"),
              AllOf(HasSubstr("may be several labels"), HasSubstr("`task` regression")));
  EXPECT_TRUE(open("id;tags\na;1,2\nb;1\nc;2\n").splits["all"].label_set);
  EXPECT_THAT(refusal("id,age\na,1.5\nb,2\nc,3\n", {.label_offset = -1}), HasSubstr("are for classes"));
}

TEST_F(Values, AreWholeNumbersOnlyWhenAskedFor) {
  const std::string whole = "id,age\na,0.0\nb,1.0\nc,2.0\n";
  EXPECT_THAT(open(whole).classes, ElementsAre("0", "1", "2"));
  EXPECT_FALSE(open(whole).splits["all"].values);
  EXPECT_THAT(values_of(open(whole, {.numbers = true})), ElementsAre("0", "1", "2"));
  const std::string halves = "id,age\na,0.5\nb,1.5\nc,0.5\n";
  EXPECT_THAT(refusal(halves, {.numbers = false}), HasSubstr("'0.5' on line 2 is a decimal number"));
  EXPECT_THAT(listing(open(halves, {.classes = {"1.5", "0.5"}})),
              ElementsAre("a.png=0.5", "b.png=1.5", "c.png=0.5"));

  std::filesystem::remove_all(folder.path());
  EXPECT_THAT(refusal(rows(60, [](int row) { return std::to_string(row * 37); })),
              HasSubstr("pass `task` regression"));
  EXPECT_THAT(refusal(rows(60, [](int row) { return row == 7 ? "1.2" : std::to_string(row % 3); })),
              AllOf(HasSubstr("'1.2' on line 8"), HasSubstr("pass `task` regression")));
}

TEST_F(Values, ComeFromThePlainlyNumericColumns) {
  const std::string points = "id,x,y\na,0.5,1.5\nb,2.5,3.5\nc,4.5,5.5\n";
  EXPECT_THAT(open(points).classes, ElementsAre("x", "y"));
  EXPECT_THAT(values_of(open(points, {.target_keys = {"y", "x"}}))[0], "1.5, 0.5");
  EXPECT_THAT(open(points.substr(7)).classes, ElementsAre("value1", "value2"));
  EXPECT_THAT(refusal(points, {.target_keys = {"x", "2"}}), HasSubstr("two columns 'x'"));

  const std::string noted = "id,breed,weight\na,pug,7.5\nb,lab,30.5\nc,pug,8\n";
  EXPECT_THAT(refusal(noted), HasSubstr("the columns breed, weight could each"));
  EXPECT_THAT(open(noted, {.numbers = true}).classes, ElementsAre("weight"));
  EXPECT_THAT(open("id,class,area\na,p,7.5\nb,q,3.5\nc,p,8\n").classes, ElementsAre("p", "q"));
  EXPECT_THAT(open("id,target,area\na,0.1,7.5\nb,0.2,3.5\nc,0.3,8\n").classes, ElementsAre("target"));
  for (const char* table :
       {"id,other,age\na,1,30\nb,0,41\nc,1,52\n", "id,other,age\na,7,3.5\nb,8,4.5\nc,9,5\n",
        "id,other,age\na,7 kg,30\nb,8 kg,41\nc,9 kg,52\n"}) {
    EXPECT_THAT(refusal(table, {.numbers = true}),
                HasSubstr("the columns other, age could each hold numbers"));
  }
  EXPECT_THAT(refusal("id,patient_id,age\na,7,30\nb,8,41\nc,9,52\n", {.numbers = true}),
              HasSubstr("the columns patient_id, age"));
}

TEST_F(Values, FollowTheModelsOutputs) {
  const std::string table = "id,x,y,z\na,1,2,3\nb,4,5,6\nc,7,8,9\n";
  const Data data = open(table, {.classes = {"Z", "x"}, .numbers = true});
  EXPECT_THAT(values_of(data), ElementsAre("3, 1", "6, 4", "9, 7"));
  EXPECT_THAT(data.classes, ElementsAre("Z", "x"));
  EXPECT_THAT(refusal(table, {.classes = {"x", "w"}, .numbers = true}),
              HasSubstr("no column 'w' among x, y, z"));
  EXPECT_THAT(refusal(table, {.classes = {"w"}, .numbers = true}), HasSubstr("no column 'w'"));
  const std::string years = "id,years\na,1\nb,2\nc,3\n";
  EXPECT_THAT(refusal(years, {.classes = {"age"}, .numbers = true}), HasSubstr("no column 'age'"));
  EXPECT_THAT(open(years, {.classes = {"age"}, .target_keys = {"years"}, .numbers = true}).classes,
              ElementsAre("age"));
}

TEST_F(Values, ThatAreMissingLeaveOutAFewPictures) {
  const Data data = open("id,x,y\na,0.5,1.5\nb,2.5,NaN\nc,4.5,5.5\n");
  EXPECT_THAT(values_of(data), ElementsAre("0.5, 1.5", "4.5, 5.5"));
  ASSERT_EQ(data.left_out.size(), 1);
  EXPECT_EQ(data.left_out[0].file, "b.png");
  const std::string gaps = "id,x\na,0.5\nb,\nc,nan\n";
  EXPECT_THAT(refusal(gaps), HasSubstr("2 of 3 pictures have no label"));
  EXPECT_THAT(values_of(open(gaps, {.max_bad_files = 2})), ElementsAre("0.5"));
}

TEST_F(Values, ComeInSplitsByColumnOrByFile) {
  const Data data = open("id,age,split\na,1.5,train\nb,2.5,val\nc,3.5,train\n");
  EXPECT_THAT(values_of(data, "train"), ElementsAre("1.5", "3.5"));
  EXPECT_THAT(values_of(data, "val"), ElementsAre("2.5"));

  const auto with_validation = [&](const std::string& train, const std::string& validation) {
    write_text(folder / "train.csv", train);
    write_text(folder / "val.csv", validation);
    return open_data(folder.path(), {.labels = {folder / "train.csv", folder / "val.csv"}});
  };
  const Data files = with_validation("id,x,y\na,1,2\nb,3,4\n", "id,y,x\nc,5.5,6.5\n");
  EXPECT_THAT(values_of(files, "train"), ElementsAre("1, 2", "3, 4"));
  EXPECT_THAT(values_of(files, "val"), ElementsAre("6.5, 5.5"));
  EXPECT_THAT(error_of([&] { with_validation("id,x\na,1.5\nb,3\n", "id,y\nc,5.5\n"); }),
              HasSubstr("val.csv: there is no column 'x' among y"));
}

TEST_F(Values, OfALaterFileAreThoseOfTheFirst) {
  write_pictures(folder, {"train/a.png", "train/b.png", "val/c.png", "val/d.png", "val/e.png"});
  const auto refusal_of = [&](const std::string& train, const std::string& validation, const Strings& keys) {
    write_text(folder / "train.csv", train);
    write_text(folder / "val.csv", validation);
    DataOptions options{.labels = {folder / "train.csv", folder / "val.csv"}};
    options.target_keys = keys;
    return error_of([&] { open_data(folder.path(), options); });
  };
  EXPECT_THAT(refusal_of("id,x,y\na,1.5,2\nb,3,4.5\n", "5.5\n5.5\n6.5\n", {}),
              HasSubstr("an earlier label file has x, y"));
  EXPECT_THAT(refusal_of("id,x\na,1.5\nb,3\n", "id,y\nc,5.5\nd,1\ne,2\n", {"2"}),
              HasSubstr("it has y to predict, and an earlier label file has x"));
}

TEST_F(Values, ComeFromTheNamesOfFilesOrFolders) {
  write_pictures(folder, {"20/31_0.5.png", "20/7_1.5.png", "45/64_2.5.png"});
  const auto read = [&](const DataOptions& options) { return open_data(folder.path(), options); };
  EXPECT_THAT(values_of(read({.label_regex = R"(_(.+)\.png)"})), ElementsAre("1.5", "0.5", "2.5"));
  EXPECT_THAT(read({.label_regex = R"(^(\d+)_)"}).classes, ElementsAre("7", "31", "64"));
  EXPECT_THAT(values_of(read({.label_regex = R"(^(\d+)_)", .numbers = true})), ElementsAre("7", "31", "64"));
  EXPECT_THAT(values_of(read({.numbers = true})), ElementsAre("20", "20", "45"));
  EXPECT_THAT(error_of([&] { read({.classes = {"x", "y"}, .numbers = true}); }),
              HasSubstr("the model predicts x, y"));
  write_pictures(folder, {"old/x_y.png"});
  EXPECT_THAT(error_of([&] { read({.label_regex = "^(.+)_", .numbers = true}); }),
              HasSubstr("'x' in old/x_y.png is not a finite number"));
  EXPECT_THAT(error_of([&] { read({.numbers = true}); }), HasSubstr("the labels are classes (20, 45, old)"));
}

TEST_F(Values, StayWithTheirPicturesWhenSomeAreHeldOut) {
  const std::string table =
      "id,age,home\n" + rows(40, [](int row) { return fmt::format("{}.5,{}", row, row / 4); });
  const HeldOut plain = hold_out(open(table, {.target_keys = {"age"}}).splits["all"], 0.2, 1);
  EXPECT_EQ(plain.validation.size, 8);
  const HeldOut parts = hold_out(open(table, {.group_column = "home"}).splits["all"], 0.2, 1);
  std::set<std::string> homes;
  for (int64_t index = 0; index < parts.validation.size; ++index) {
    homes.insert(parts.validation.group(index));
    EXPECT_THAT(parts.validation.values(index),
                ElementsAre(std::stoi(parts.validation.name(index).substr(1)) + 0.5));
  }
  EXPECT_EQ(parts.validation.size, 8);
  EXPECT_EQ(homes.size(), 2);
}

TEST_F(Values, ShowInFingerprintsAndPreviewsAndAreNeverPacked) {
  const Data data = open("id,x,y\na,0.5,1.5\nb,2.5,3.5\nc,4.5,5.5\n");
  const Dataset all = data.splits["all"];
  EXPECT_EQ(fingerprint(all), fingerprint(subset(all, {2, 0, 1})));
  EXPECT_NE(fingerprint(all), fingerprint(open("id,x,y\na,1.5,0.5\nb,2.5,3.5\nc,4.5,5.5\n").splits["all"]));

  Dataset captioned = subset(all, {0});
  captioned.values = {};
  EXPECT_TRUE(std::ranges::equal(draw_preview(subset(all, {0}), data.classes, {.input = kTinyInput}).bytes(),
                                 draw_preview(captioned, {"0.5, 1.5"}, {.input = kTinyInput}).bytes()));

  EXPECT_FALSE(label_by(data, [](const std::string& name) { return name; }).splits["all"].values);
  EXPECT_THAT(error_of([&] { write_pack(data, folder / "pack", {}); }), HasSubstr("numbers to predict"));
  const Data texts = open("id,text\na,x\nb,y\nc,z\n", {.transcripts = true});
  EXPECT_THAT(error_of([&] { write_pack(texts, folder / "pack", {}); }), HasSubstr("which are transcripts"));
  EXPECT_FALSE(std::filesystem::exists(folder / "pack"));
}

}  // namespace
}  // namespace sculler::testing
