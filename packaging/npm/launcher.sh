#!/bin/sh
# Installed under the name of each program. It becomes that program, so the process that the caller
# started is the one that gets the signals and the stdio, and gives the exit status. A launcher in
# Node could not: before 22.15 it has no exec, and its child would outlive a SIGKILL.
#
# The variables have a prefix, since assigning to an exported one would change it for the program.

shellproof_self=$(command -p readlink -f -- "$0") || exit 126
shellproof_platform=$(command -p uname -sm)
case $shellproof_platform in
  'Linux x86_64') shellproof_package=shellproof-linux-x64 ;;
  'Linux aarch64') shellproof_package=shellproof-linux-arm64 ;;
  *)
    echo "shellproof: npm has no binaries for $shellproof_platform. Build it from source, with cargo." >&2
    exit 127
    ;;
esac

# Where Node would look for the package.
shellproof_folder=$shellproof_self
while [ -n "$shellproof_folder" ]; do
  shellproof_folder=${shellproof_folder%/*}
  shellproof_program=$shellproof_folder/node_modules/$shellproof_package/bin/${shellproof_self##*/}
  if [ -e "$shellproof_program" ]; then exec "$shellproof_program" "$@"; fi
done

echo "shellproof: the package $shellproof_package is missing. npm leaves it out with --omit=optional," \
  "and where the C library is not glibc, as on Alpine. There, build from source, with cargo." >&2
exit 127
