# These run in the lab's guest, beside the daemon under test.
add_executable(rdma-peer rdma-peer.c)
target_link_libraries(rdma-peer PRIVATE PkgConfig::libibverbs PkgConfig::librdmacm)

add_library(rdma-disguise MODULE rdma-disguise.c)
target_link_libraries(rdma-disguise PRIVATE PkgConfig::libibverbs)

# For fio, when it runs the engine of the threads build.
add_library(preload-once MODULE preload-once.c)

add_executable(blobfs-tool blobfs-tool.c)
target_link_libraries(blobfs-tool PRIVATE staged_library)
if(TARGET basalt-rocksdb)
	add_executable(rocksdb-load rocksdb-load.cc)
	target_link_libraries(rocksdb-load PRIVATE basalt-rocksdb)
endif()
