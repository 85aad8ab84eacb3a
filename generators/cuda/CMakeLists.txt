include(${PROJECT_SOURCE_DIR}/cmake/EmbedText.cmake)

tilewright_component(cuda tilewright_schedules tilewright_host)
tilewright_embed_text(tilewright_cuda device_files.inc  # Each after those that it uses.
  device/types.cuh device/memory.cuh device/threads.cuh device/math.cuh device/bits.cuh
  device/matrix.cuh device/tensor_copy.cuh device/warpgroup.cuh device/scan.cuh
  device/atomics.cuh device/float8.cuh device/pairs.cuh)

# A build tree is not in its Python environment, where pip may have put NVRTC. A wheel will be, and
# pip deletes the environment that it was built in.
if(SKBUILD)
  set(Python_SITELIB "")
endif()
target_compile_definitions(tilewright_cuda PRIVATE TILEWRIGHT_SITE_PACKAGES="${Python_SITELIB}")
