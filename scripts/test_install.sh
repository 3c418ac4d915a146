#!/usr/bin/env bash
# test_install.sh TARBALL CUDA_INCLUDE...: installs from the tarball and from a clone of HEAD, deletes the sources, and
# uses what is left. The first build has no flex or bison, and takes NVRTC from its wheel, which it downloads.
set -euo pipefail
root=$PWD tarball=$(realpath "$1")
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset MAKEFLAGS MAKELEVEL BUILD DOWNLOADS SANITIZE PREFIX DESTDIR LD_LIBRARY_PATH
export XDG_CACHE_HOME=$work/cache

fail() { echo "install-test: $*" >&2 && exit 1; }
step() { echo "install-test: $* (at ${SECONDS}s)"; }

# A toolkit that lacks NVRTC, and a PATH that lacks flex and bison and the means to get them.
make_bare_machine() {
    bare_path=
    mkdir -p toolkit/{include,lib}
    for folder in "${@:-/usr/include}"; do
        cp -rsf "$folder"/. toolkit/include
    done
    rm toolkit/include/nvrtc.h
    IFS=: read -ra folders <<<"$PATH"
    for folder in "${folders[@]}"; do
        if [[ -e $folder/flex || -e $folder/bison || -e $folder/apt-get ]]; then
            mirror=$(mktemp -d -p "$work")
            ln -s "$folder"/* "$mirror"
            rm -f "$mirror"/{flex,bison,apt-get}
            folder=$mirror
        fi
        bare_path=${bare_path:+$bare_path:}$folder
    done
}

use_tools() {
    local bin=$1/bin
    rm -rf cache
    LD_DEBUG=libs LD_DEBUG_OUTPUT=$work/loader "$bin/hloc" compile "$root/examples/mlp/model.hlo" -o mlp.cubin
    "$bin/hlorun" mlp.cubin --platform=sim --input="$root/examples/mlp/inputs.npz" --output=compiled.npz
    "$bin/hlorun" "$root/examples/mlp/model.hlo" --platform=sim --input="$root/examples/mlp/inputs.npz" \
        --reference_platform=interpreter --output=checked.npz
    cmp compiled.npz checked.npz
    "$bin/hlorun" mlp.cubin --platform=sim --input="$root/examples/mlp/inputs.npz" --expected=checked.npz \
        --output=results.safetensors
    [[ $("$bin/hloc" inspect mlp.cubin) == *'arguments (5)'* ]] || fail "hloc inspect does not list the arguments"
    grep -q -e '\\-\\-arch=sm_80' "$1/share/man/man1/hloc.1" || fail "hloc.1 lacks the flags"
    grep -q 'bad usage' "$1/share/man/man1/hlorun.1" || fail "hlorun.1 lacks the exit status"
    grep -q hloc_enqueue "$1/share/man/man3/hloc.3" || fail "hloc.3 lacks the functions"
}

# From a dump folder to a report, with nothing but the installed tools on the PATH.
triage() {
    local tools=(env PATH="$1/bin")
    rm -rf dump reports && mkdir dump reports
    cp "$root/examples/mlp/model.hlo" dump/module_0000.jit_mlp.before_optimizations.txt
    echo 'ENTRY e { x = f32[64] parameter(0) c = f32[64] constant({...}) s = f32[64] add(x, c) ROOT y = f32[64] sine(s) }' \
        >dump/module_0003.jit_wave.before_optimizations.txt
    [[ $("${tools[@]}" hloc inspect dump) == *jit_mlp*jit_wave* ]] || fail "hloc inspect does not list a dump"
    "${tools[@]}" hlorun dump --platform=sim --fill-constants --reference_platform=interpreter
    "${tools[@]}" hloc reduce dump --module=jit_wave --fill-constants --platform=sim -o reports/wave.hlo \
        --command="! $(command -v grep) -q ' sine('"
    "${tools[@]}" hloc regress reports
    sed -i 's/ sine(/ cosine(/' reports/wave.hlo
    ! "${tools[@]}" hlorun reports/wave.hlo --platform=sim 2>/dev/null || fail "hlorun ignores a false EXPECT"
    ! "${tools[@]}" hloc regress reports --junit=results.xml &>/dev/null || fail "hloc regress passes a false EXPECT"
    grep -q 'failures="1"' results.xml || fail "the JUnit file lacks the failure"
}

exported() { nm --defined-only --extern-only "$@" | awk 'NF == 3 { print $3 }' | sort; }

check_libraries() {
    local lib=$1/lib declared
    declared=$(grep -v ^typedef "$1/include/hloc.h" | grep -oE '\bhloc_[a-z_]+\(' | tr -d '(' | sort -u)
    diff <(echo "$declared") <(exported "$lib/libhloc.a")
    diff <(echo "$declared") <(exported -D "$lib/libhloc.so.0")
    diff <(grep -vx hloc_compile <<<"$declared") <(exported "$lib/libhloc-runtime.a")
    diff <(grep -vx hloc_compile <<<"$declared") <(exported -D "$lib/libhloc-runtime.so.0")
    for file in "$lib"/libhloc-runtime.{a,so}; do
        (($(wc -c <"$file") < 500000)) || fail "$file is over 500 KB"
    done
    ! nm "$lib/libhloc-runtime.a" | grep -E ' (simulator_|parse_module|nvrtc_)' || fail "the runtime holds too much"
    ! readelf -d "$lib/libhloc-runtime.so" | grep NEEDED | grep -Ev 'lib(c|m|dl|pthread)\.so|ld-linux' ||
        fail "the runtime needs more than the C library"
    ! nm -u "$lib/libhloc.a" | grep -Ew 'v?printf|puts|perror|setlocale' || fail "the library prints, or sets the locale"
}

use_libraries() {
    local -x PKG_CONFIG_PATH=$1/lib/pkgconfig
    local flags=(-Wall -Wextra -Werror -pedantic) example=$root/examples/library/saxpy.c static
    read -ra shared <<<"$(pkg-config --cflags --libs hloc)"
    read -ra static <<<"$(pkg-config --cflags --libs --static hloc | sed 's/-lhloc\b/-l:libhloc.a/')"
    read -ra runtime <<<"$(pkg-config --cflags --libs hloc-runtime)"
    cc -std=c99 "${flags[@]}" "$example" "${shared[@]}" -Wl,-rpath,"$1/lib" -o shared
    cc -std=c99 "${flags[@]}" "$example" "${static[@]}" -o static
    cc -std=c11 "${flags[@]}" "$root/examples/gpt2/generate.c" "${shared[@]}" -o generate
    for program in shared static; do
        rm -rf cache
        [[ $("./$program" 2>&1) == "17.5 35 52.5 70" ]] || fail "the $program example gives: $("./$program" 2>&1)"
    done
    cc "${flags[@]}" "$root/tests/install/runtime_only.c" "${runtime[@]}" -Wl,-rpath,"$1/lib" -o runtime_only
    ./runtime_only mlp.cubin results.safetensors
}

use() {
    use_tools "$1"
    triage "$1"
    check_libraries "$1"
    use_libraries "$1"
}

step "building the tarball"
make_bare_machine "$@"
tar -xzf "$tarball"
PATH=$bare_path CUDA_HOME=$work/toolkit CUDA_WHEELS='' make -s -C hloc-* install CFLAGS=-O0 PREFIX="$work/first"
rm -rf hloc-*
(unset CUDA_HOME && use "$work/first")
grep -qs "calling init: $work/first/lib/hloc/libnvrtc.so" loader.* || fail "NVRTC did not come from the wheel"

step "building a clone"
git clone -q "$root" clone
make -s -C clone install PREFIX="$work/second" DESTDIR="$work/stage"
[[ ! -e second ]] || fail "DESTDIR was ignored"
mv "stage/$work/second" second
[[ -z $(find stage ! -type d) ]] || fail "files were installed outside PREFIX"
rm -rf clone stage
use "$work/second"
step "passed"
