# Writes OUTPUT, a raw string literal that holds the text of INPUT.
file(READ "${INPUT}" text)
file(WRITE "${OUTPUT}" "R\"embedded(${text})embedded\"\n")
