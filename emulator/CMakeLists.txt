# The PTX machine. Included from the top, so paths start at the repository's root.
assay_library(emulator EXCEPT "/emulator/(cuda|hip)/" USES symbolic)

# Without these, loops over lanes that compare floats or take roots do not vectorise.
target_compile_options(assay_emulator PRIVATE -fno-math-errno -fno-trapping-math -fopenmp-simd)
