#!/usr/bin/env bash
# man_page.sh VERSION PROGRAM|HEADER: prints a man page, made of a program's --help and docs/tools.md, or of the header.
set -euo pipefail
version=$1 source=$2 name=$(basename "$2" .h)

escape() { sed -e 's/\\/\\e/g' -e 's/-/\\-/g' -e "s/^[.']/\\\\\&&/"; }

start() { printf '.TH %s %s "" "hloc %s"\n.ad l\n.nh\n.SH NAME\n%s \\- %s\n' "${name^^}" "$1" "$version" "$name" "$2"; }

# An indented line is a term and, after the padding or the flag's first space, what it means.
help_text() {
    "$source" "$@" --help | escape | sed -E \
        -e 's/^usage: (.*)/.B \1/' \
        -e 's/^  (\\-\\-[^ ]+) +(.*)/.TP\n.B \1\n\\\&\2/' \
        -e 's/^  (.*[^ ])  +([^ ].*)/.TP\n.B \1\n\\\&\2/' \
        -e 's/^  (hloc [a-z]+) (.*)/.TP\n.B \1\n\\\&\2/' \
        -e 's/^$/.PP/'
}

# The two-column table of docs/tools.md that has this first heading.
table() {
    sed -n "/^| $1 |/,/^\$/p" docs/tools.md | tail -n +3 | tr -d '`' | escape |
        sed -En 's/^\| ([^|]*) \| (.*) \|$/.TP\n.B \1\n\\\&\2/p'
}

if [[ $source == *.h ]]; then
    start 3 "compile and run HLO and StableHLO from C"
    printf '.SH SYNOPSIS\n.B #include <hloc.h>\n.PP\ncc program.c $(pkg\\-config \\-\\-cflags \\-\\-libs hloc)\n'
    printf '.SH DESCRIPTION\n.nf\n'
    grep -Ev '^#(if|endif|include|define HLOC_H$)|^extern "C"|^}$' "$source" | cat -s | escape
    printf '.fi\n'
    manual=library.md
else
    [[ $name == hloc ]] && verb=compile || verb=run
    start 1 "$verb HLO and StableHLO for NVIDIA GPUs"
    echo '.SH DESCRIPTION'
    help_text
    for command in $("$source" --help | awk '/^  hloc / { print $2 }'); do
        echo ".SS $name $command"
        help_text "$command"
    done
    echo '.SH EXIT STATUS' && table 'Exit status'
    echo '.SH ENVIRONMENT' && table Variable
    manual=tools.md
fi
printf '.SH SEE ALSO\n.BR hloc (1),\n.BR hlorun (1),\n.BR hloc (3),\nand %s in share/doc/hloc.\n' "$manual"
