#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "cli/parse/value.h"

namespace sculler::cli {

/// Thrown once the help has been printed.
struct HelpShown {};

enum Trait : unsigned {
  kCommon = 1,            ///< --help shows it. If none is common, all are.
  kOfStep = 2,            ///< It acts only on a command that builds a step.
  kOfRun = 4,             ///< Only on one that runs a schedule, and saves.
  kMayChange = 8,         ///< Another value does not make another run.
  kMayChangeMidway = 16,  ///< Likewise, until the run has finished.
  kUnnamed = 32,  ///< It has no part in the name of an automatic folder. Stored runs are found by that name.
  kNotInherited = 64,  ///< A resumed run does not take it from its checkpoint.
  kPerHost = 128,      ///< It may differ between hosts.
  kOwn = 256,          ///< An App has added it, so --help shows it too.
  kOfUpdates = 512,    ///< It acts only where the optimizer makes updates.
  kIncidental = kMayChange | kUnnamed,
  kOfOneCommand = kMayChange | kNotInherited,
};

struct Alias {
  std::string spelling;
  std::function<std::string(const std::string&)> convert{};  ///< Where its value means something else.
  std::string implied{};                                     ///< Where it takes no value, and the flag does.
};

/// What is known of a flag besides its value and its help. Lists have spaces between their words.
struct About {
  unsigned is = 0;
  std::string also{};  ///< Other spellings, each with dashes or underscores.
  std::vector<Alias> converts{};
  std::string sets{};  ///< What the library's messages call it, if not its name in snake case.

  // A typed flag that does nothing is named in a warning.
  std::string needs{};  ///< Another flag, which must be on, or have one of the values that follow it here.
  std::string yields_to{};
  std::function<std::string()> idle{};  ///< Gives any other circumstance in which it does nothing.
};

struct Flag : About {
  std::string name;       ///< The first long one of its spellings.
  std::string spellings;  ///< Such as "-b,--batch-size".
  FlagValue value;
  std::string help;
  std::string group;
  std::function<void()> when_set{};
  bool given = false;  ///< On the command line or by -c.
  bool from_config = false;
  bool repeats_config = false;  ///< Whether it was typed with the value that a config has.
};

/// A flag of another program's that sets nothing here. None is ignored in silence.
struct ForeignFlag {
  bool is_harmless = false;  ///< Whether it gets a notice. The rest are refused.
  int most_values = 0;
  std::string usual{};  ///< With this value it asks for nothing, and passes.
};

/// A command's flags. Each is declared once, for parsing, help, -c and args.yaml.
class Flags {
 public:
  Flags(std::string command, std::string introduction, Words arguments);

  /// Starts a heading of the help, for the flags that are added next, and gives them these traits.
  void group(std::string title, unsigned traits = 0) { std::tie(group_, traits_) = std::tie(title, traits); }
  void add(const std::string& spellings, FlagValue value, std::string help, About about = {});

  /// For a value that `take` turns into something else.
  template <class T, class Take>
  void add_for(Take take, const std::string& spellings, T value, std::string help, About about = {}) {
    const auto own = std::make_shared<T>(std::move(value));
    add(spellings, own.get(), std::move(help), std::move(about));
    flags_.back().when_set = [=] { take(*own); };
  }

  /// Lets a flag's value be given without the flag, after those that were let before.
  void positional(const std::string& placeholder, std::string flag) {
    positionals_.set(placeholder, std::move(flag));
  }

  void know(Name name, const ForeignFlag& flag) { foreign_.set(name, flag); }

  /// Flags with any of these traits are taken, and not listed.
  void hide(unsigned traits) { hidden_ |= traits; }

  /// Removes `--` and what follows it from the command line, and returns that.
  Words take_program();

  /// Reads the command line over the file that -c names.
  void parse();

  /// Likewise for another program's line, passing over what is not known here.
  void skim();

  /// Sets the flags that were not given from YAML, apart from those with a trait of `except`. `source` is for
  /// messages.
  void read_yaml(const std::string& text, const std::string& source, unsigned except = 0);

  const Flag& operator[](Name name) const;
  bool contains(Name name) const { return std::ranges::count(flags_, name, &Flag::name) > 0; }
  bool given(Name name) const { return (*this)[name].given; }
  bool from_config(Name name) const { return (*this)[name].from_config; }

  /// Whether it was typed, with another value than a config has.
  bool overrides(Name name) const {
    return given(name) && !from_config(name) && !(*this)[name].repeats_config;
  }

  /// Whether its value is anything but unset, empty, 0 or false.
  bool is_on(Name name) const;

  void warn_of_idle() const;

  /// Makes the flags with any of these traits do nothing in a `circumstance`, and keeps quiet what is
  /// suggested for them.
  void make_idle(unsigned traits, const std::string& circumstance);

  /// Whether -c or a resumed run has given flags.
  bool has_config() const { return has_config_; }
  bool wants_json() const { return json_; }

  /// Sets a flag's variable, unless the flag was given.
  template <class T>
  void suggest(T& variable, std::type_identity_t<T> value) {
    if (take_suggestion_for(&variable)) variable = std::move(value);
  }

  /// What has been set by `suggest` since the last call, as a command line.
  std::string take_suggestions();

  /// The flags as they now stand, as timm's args.yaml, which -c reads. Addresses lose their credentials.
  std::string to_yaml(unsigned except = 0, bool only_given = false) const;

  /// Those that such a text has with another value.
  Words differences_from(const std::string& yaml, unsigned except) const;

 private:
  static void set(Flag& flag, const Words& words, bool from_config = false);
  void meet_foreign(const std::string& name, const Words& words) const;
  bool take_suggestion_for(const FlagValue& variable);
  void read_command_line();
  std::string help_footer(bool shows_all) const;
  Words names() const;

  std::string command_;
  std::string introduction_;
  Words arguments_;
  std::deque<Flag> flags_;
  Dict<ForeignFlag> foreign_;
  Dict<std::string> positionals_;  ///< Each placeholder's flag.
  std::string group_;
  unsigned traits_ = 0;
  unsigned hidden_ = 0;
  unsigned idle_ = 0;
  std::string why_idle_;
  Words suggested_;
  std::string config_;
  bool has_config_ = false;
  bool json_ = false;
  bool skims_ = false;
};

// "--lr-base" and YAML's key "lr_base", from each other.
std::string flag_of(std::string key);
std::string key_of(std::string flag);

/// One of the values in such a text, or "".
std::string value_in(const std::string& yaml, const std::string& key);

}  // namespace sculler::cli
