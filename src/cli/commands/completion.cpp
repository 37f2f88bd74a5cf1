#include "base/errors.h"
#include "cli/commands/commands.h"

namespace sculler::cli {

// The script asks the program itself, so it never goes stale.
Result completion(Call& call) {
  std::string shell = "bash";
  call.flags.add("--shell", &shell, "bash or zsh");
  call.flags.positional("SHELL", "--shell");
  call.flags.parse();
  if (shell != "bash" && shell != "zsh")
    refuse("there is no completion for {}; there is for bash and zsh", shell);
  const std::string script = R"script(_sculler() {
  local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD-1]} program=${COMP_WORDS[0]} words=
  local command=${COMP_WORDS[1]} kind=
  [[ $command == bench ]] && kind=${COMP_WORDS[2]}
  if ((COMP_CWORD == 1)); then
    words=$("$program" --help | awk '/^  [a-z]/ { print $1 }')
  elif [[ $before == bench ]]; then
    words='input step inference'
  elif [[ $before == --model || $before == -m ]]; then
    words=$("$program" models | awk 'NR > 1 { print $1 }')
  elif [[ $word == -* ]]; then
    words=$("$program" "$command" $kind --help-all 2>/dev/null | awk '/^  -/ { print $1 }' | tr , '\n')
  fi
  COMPREPLY=($(compgen -W "$words" -- "$word"))
}
complete -o default -F _sculler sculler
)script";
  const std::string whole = (shell == "zsh" ? "autoload -U +X bashcompinit && bashcompinit\n" : "") + script;
  return {{{"script", whole}}, whole};
}

}  // namespace sculler::cli
