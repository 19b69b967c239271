#!/bin/sh
# Runs a Windows program under Wine, in the prefix that scripts/windows.sh has made beside this.
#
# usage: wine PROGRAM [ARGUMENT...]

WINEPREFIX=$(dirname -- "$(readlink -f -- "$0")")/prefix
export WINEPREFIX WINEDEBUG="${WINEDEBUG:--all}" LC_ALL=C.UTF-8
# Nothing is downloaded, no menu entry is made, and no window opens.
export WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe,winedbg.exe,winebus.sys,wineusb.sys=d'
unset DISPLAY WAYLAND_DISPLAY
# Debian's Wine has no preloader, so a heap at a random place can take an address that a process needs.
if setarch -R true 2>/dev/null; then exec setarch -R /usr/bin/wine "$@"; fi
exec /usr/bin/wine "$@"
