//! The line of shell that starts the agent on a node, and first fetches it if the node lacks it.
//!
//! Such a node prints [`WANTED`] and its system. It then reads the program's length on a line, and
//! the program.

/// It is followed by what `uname -sm` prints.
pub const WANTED: &str = "aloft-agent-wanted ";

/// `program` is a file name that is new with each version. Both go into the line as they are.
pub fn line(program: &str, arguments: &str) -> String {
    format!(
        r#"a="$HOME/.aloft/bin/{program}"; [ -x "$a" ] || {{ mkdir -p "${{a%/*}}" && printf '\n%s' '{WANTED}' && uname -sm && read -r n && head -c "$n" >"$a.$$" && [ "$(wc -c <"$a.$$")" -eq "$n" ] && chmod +x "$a.$$" && mv "$a.$$" "$a" || exit; }}; exec "$a" {arguments}"#
    )
}
