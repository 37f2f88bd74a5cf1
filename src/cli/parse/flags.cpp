#include "cli/parse/flags.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <filesystem>
#include <map>
#include <ranges>
#include <set>

#include "base/errors.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/parse/recipes.h"

namespace sculler::cli {
namespace {

using Take = std::function<void(const Words&)>;

// As in argparse, the last of a repeated flag wins. The help does not list an empty `group`.
CLI::Option* add_to_parser(CLI::App& parser, const std::string& spellings, bool takes_value, const Take& take,
                           const std::string& help = "", const std::string& group = "") {
  const auto take_words = [take](const Words& words) {
    take(words);
    return true;
  };
  const auto take_truth = [take](int64_t count) { take({count > 0 ? "true" : "false"}); };
  return (takes_value ? parser.add_option(spellings, take_words, help)
                      : parser.add_flag_function(spellings, take_truth, help))
      ->trigger_on_parse()
      ->group(group);
}

void add_with_aliases(CLI::App& parser, const Flag& flag, bool is_listed, const Take& set) {
  const bool takes_value = !std::holds_alternative<bool*>(flag.value);
  CLI::Option* option =
      add_to_parser(parser, flag.spellings, takes_value, set, flag.help, is_listed ? flag.group : "");
  const Words defaults = words_of(flag.value);
  const bool has_default = !defaults.empty() && !defaults[0].empty();
  if (takes_value)
    option->option_text(type_name(flag.value) +
                        (has_default ? fmt::format(" [{}]", fmt::join(defaults, " ")) : ""));
  if (is_list(flag.value)) option->expected(1, -1)->allow_extra_args();
  for (const Alias& alias : flag.converts) {
    const auto take = [=](const Words& words) {
      if (alias.implied.empty()) return set(alias.convert ? Words{alias.convert(words[0])} : words);
      if (words[0] == "true") set({alias.implied});
    };
    std::set spellings{alias.spelling};
    if (alias.spelling.starts_with("--"))
      spellings = {flag_of(key_of(alias.spelling)), "--" + key_of(alias.spelling)};
    spellings.erase(flag.name);
    add_to_parser(parser, fmt::format("{}", fmt::join(spellings, ",")), takes_value && alias.implied.empty(),
                  take);
  }
}

}  // namespace

Flags::Flags(std::string command, std::string introduction, Words arguments)
    : command_(std::move(command)),
      introduction_(std::move(introduction)),
      arguments_(std::move(arguments)) {}

void Flags::add(const std::string& spellings, FlagValue value, std::string help, About about) {
  const size_t start = spellings.find("--");
  if (start == std::string::npos) refuse("the flag {} needs a long name, such as --radius", spellings);
  const std::string name = spellings.substr(start, spellings.find(',', start) - start);
  if (contains(name)) refuse("{} has a flag {} already; choose another name", command_, name);
  about.is |= traits_;
  for (const Name spelling : pieces_of(about.also, " ")) about.converts.push_back({std::string(spelling)});
  flags_.push_back({std::move(about), name, spellings, value, std::move(help), group_});
}

const Flag& Flags::operator[](Name name) const {
  if (!contains(name)) fail("{} has no flag {}", command_, name);
  return *std::ranges::find(flags_, name, &Flag::name);
}

Words Flags::names() const {
  Words all;
  std::ranges::transform(flags_, std::back_inserter(all), &Flag::name);
  return all;
}

void Flags::set(Flag& flag, const Words& words, bool from_config) {
  assign(flag.value, words, flag.name);
  if (flag.when_set) flag.when_set();
  flag.given = true;
  flag.from_config = from_config;
}

void Flags::meet_foreign(const std::string& name, const Words& words) const {
  const ForeignFlag& flag = foreign_[name];
  Words plain;
  for (const std::string& word : words)
    plain.push_back(word.substr(0, word.size() - (word.ends_with(".0") ? 2 : 0)));
  if (skims_ || fmt::format("{}", fmt::join(plain, " ")) == flag.usual) return;
  if (flag.is_harmless) return logging::info("{} has no meaning here, and is ignored.", name);
  if (flag.usual.empty()) refuse("sculler does not support {}; leave it out", name);
  refuse("sculler supports {} only at its default, {}; leave it out", name, flag.usual);
}

std::string Flags::help_footer(bool shows_all) const {
  const Name presets =
      contains("--preset") ? " The defaults are timm's; a preset replaces some, and prints them." : "";
  if (!shows_all) return fmt::format("sculler {} --help-all lists every flag.{}", command_, presets);
  std::string text;
  for (const Flag& flag : flags_) {
    for (const Alias& alias : flag.is& hidden_ ? std::vector<Alias>() : flag.converts)
      text += fmt::format("  {:<42}{}{}\n", alias.spelling, flag.name,
                          alias.implied.empty() ? "" : " " + alias.implied);
  }
  if (!text.empty()) text = "Other names, with dashes or underscores:\n" + text;
  return contains("--preset")
             ? fmt::format("{}\nRecipes for -c:\n  {}", text, fmt::join(recipe_names(), "\n  "))
             : text;
}

void Flags::read_command_line() {
  const bool shows_all = std::ranges::count(arguments_, "--help-all") > 0 ||
                         std::ranges::none_of(flags_, [](const Flag& flag) { return flag.is & kCommon; });
  CLI::App parser(introduction_, "sculler " + command_);
  parser.allow_extras();
  parser.get_formatter()->column_width(shows_all ? 44 : 34);
  parser.set_help_flag(skims_ ? "" : "-h,--help,--help-all", "Show the common flags, or all of them");
  parser.add_flag("--json", json_, "Print one JSON object on standard output, and nothing else");
  parser.add_option("-c,--config", config_,
                    "A YAML file of flags, or a recipe's name; the command line wins");
  parser.footer(help_footer(shows_all));
  std::map<std::string, Words> bare;
  for (const auto& [placeholder, name] : skims_ ? Dict<std::string>() : positionals_) {
    const bool is_repeated = std::holds_alternative<Repeated*>((*this)[name].value);
    parser.add_option(placeholder, bare[placeholder], (*this)[name].help)
        ->expected(1, is_repeated ? -1 : 1)
        ->allow_extra_args(is_repeated);
  }
  for (Flag& flag : flags_) {
    const bool is_listed = !(flag.is & hidden_) && (shows_all || flag.is & (kCommon | kOwn));
    add_with_aliases(parser, flag, is_listed, [&flag](const Words& words) { set(flag, words); });
  }
  for (const auto& [name, flag] : foreign_) {
    if (contains(name)) continue;
    const auto meet = [this, own = name](const Words& words) {
      if (words != Words{"false"}) meet_foreign(own, words[0].empty() ? Words{"true"} : words);
    };
    CLI::Option* option = add_to_parser(parser, name, flag.most_values > 0, meet);
    if (flag.most_values > 0) option->expected(0, flag.most_values)->allow_extra_args(flag.most_values > 1);
  }

  // CLI11 would read timm's -vb as -v -b, and take the next word for an empty value after a sign.
  Words last_first;
  for (const std::string& word : arguments_ | std::views::reverse) {
    const bool is_empty = word.starts_with("--") && word.find('=') == word.size() - 1;
    if (is_empty) last_first.emplace_back();
    last_first.push_back(word == "-vb" ? "--validation-batch-size" : word.substr(0, word.size() - is_empty));
  }
  try {
    parser.parse(last_first);
  } catch (const CLI::CallForHelp&) {
    fmt::print("{}", CLI::detail::find_and_replace(parser.help(), "\n\n\n", "\n\n"));
    throw HelpShown();
  } catch (const CLI::ParseError& error) {
    refuse("{}; see sculler {} --help", error.what(), command_);
  }
  for (const std::string& word : skims_ ? Words() : parser.remaining()) {
    if (word == "--") continue;
    if (!word.starts_with('-'))
      refuse("{} does not take the argument '{}'; see sculler {} --help", command_, word, command_);
    const std::string name = word.substr(0, word.find('='));
    const std::string hint = did_you_mean(name, names());
    refuse("{} has no flag {}{}", command_, name,
           hint.empty() ? fmt::format("; see sculler {} --help-all", command_) : hint);
  }
  for (const auto& [placeholder, name] : positionals_) {
    const Words& words = bare[placeholder];
    if (words.empty() || words[0].empty()) continue;
    if (given(name)) refuse("{} is given twice, as '{}' and by {}", placeholder, words[0], name);
    set(*std::ranges::find(flags_, name, &Flag::name), words);
  }
}

Words Flags::take_program() {
  const auto mark = std::ranges::find(arguments_, "--");
  Words program(mark == arguments_.end() ? mark : mark + 1, arguments_.end());
  arguments_.erase(mark, arguments_.end());
  return program;
}

void Flags::parse() {
  Dict<std::string> spellings;
  for (const Flag& flag : flags_) {
    spellings.set(key_of(flag.name), flag.name);
    for (const Name option : pieces_of(flag.sets, " ")) spellings.set(option, flag.name);
  }
  logging::spell_options_as(spellings);
  read_command_line();
  if (!config_.empty()) read_yaml(read_config(config_), config_);
}

void Flags::skim() {
  skims_ = true;
  read_command_line();
  if (std::error_code ignored; std::filesystem::is_regular_file(config_, ignored))
    read_yaml(read_config(config_), config_);
}

bool Flags::is_on(Name name) const {
  const Words words = words_of((*this)[name].value);
  return !words.empty() && !words[0].empty() && words != Words{"0"} && words != Words{"false"};
}

void Flags::warn_of_idle() const {
  for (const Flag& flag : flags_) {
    if (!overrides(flag.name)) continue;
    std::string why = flag.idle ? flag.idle() : "";
    const std::vector<Name> needs = pieces_of(flag.needs, " ");
    if (needs.size() == 1 && !is_on(needs[0])) why = "without " + flag.needs;
    if (const std::string word = needs.size() > 1 ? words_of((*this)[needs[0]].value)[0] : "";
        needs.size() > 1 && std::ranges::count(needs, word) == 0)
      why = fmt::format("with {} {}", needs[0], word);
    if (!flag.yields_to.empty() && is_on(flag.yields_to))
      why = (std::holds_alternative<bool*>((*this)[flag.yields_to].value) ? "with " : "beside ") +
            flag.yields_to;
    if (flag.is & idle_) why = why_idle_;
    if (!why.empty()) logging::warn("{} does nothing {}", flag.name, why);
  }
}

void Flags::make_idle(unsigned traits, const std::string& circumstance) {
  idle_ = traits;
  why_idle_ = circumstance;
}

bool Flags::take_suggestion_for(const FlagValue& variable) {
  const auto found = std::ranges::find(flags_, variable, &Flag::value);
  if (found == flags_.end() || found->given) return false;
  if (!(found->is & idle_) && std::ranges::count(suggested_, found->name) == 0)
    suggested_.push_back(found->name);
  return true;
}

std::string Flags::take_suggestions() {
  Words line;
  for (const std::string& flag : std::exchange(suggested_, {})) {
    line.push_back(flag);
    const FlagValue& value = (*this)[flag].value;
    if (!std::holds_alternative<bool*>(value)) std::ranges::copy(words_of(value), std::back_inserter(line));
  }
  return fmt::format("{}", fmt::join(line, " "));
}

}  // namespace sculler::cli
