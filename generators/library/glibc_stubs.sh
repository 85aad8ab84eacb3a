#!/usr/bin/env bash
# glibc_stubs.sh CC NM AR ARCHIVE: makes an archive of stand-ins for the shared libraries of CC's glibc.
#
# A linker binds each call to the newest version of the function that its glibc has, so a library that is linked on
# Debian 12 asks for dlopen@GLIBC_2.34. A stand-in has a library's symbols and their versions, but no code. Whatever
# is linked against the stand-ins needs only the glibc that Tilewright was built for, wherever it is linked.
set -euo pipefail
cc=$1 nm=$2 ar=$3 archive=$4
libraries=(libpthread.so.0 libdl.so.2 libm.so.6 libc.so.6 ld-linux-x86-64.so.2)

mkdir -p stubs && cd stubs
for library in "${libraries[@]}"; do
  "$nm" -D --defined-only --with-symbol-versions "$("$cc" -print-file-name="$library")" |
    awk -F '[ @]+' '
      /@@GLIBC_[0-9]/ && $2 != "A" {
        printf ".globl %s\n.type %s, @%s\n%s:\n", $3, $3, $2 ~ /[TWi]/ ? "function" : "object", $3 > "stub.s"
        names[$4] = names[$4] $3 "; "
      }
      END {
        print ".byte 0" > "stub.s"
        print "STUB { local: *; };" > "stub.map"
        for (version in names) print version " { global: " names[version] "};" > "stub.map"
      }'
  "$cc" -shared -nostdlib -s -o "$library" stub.s -Wl,-soname,"$library",--version-script,stub.map,-z,noexecstack
done
"$ar" rcSD "$archive" "${libraries[@]}"
