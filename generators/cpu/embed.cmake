# cmake -DINPUT=FILE -DOUTPUT=FILE -P embed.cmake: writes the bytes of INPUT as a C initialiser.
file(READ "${INPUT}" digits HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${digits}")
file(WRITE "${OUTPUT}" "${bytes}\n")
