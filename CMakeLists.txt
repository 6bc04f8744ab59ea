cmake_minimum_required(VERSION 3.25)
project(basalt VERSION 0.1.0 LANGUAGES C)

option(BASALT_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(BASALT_SANITIZE_THREADS "Build with ThreadSanitizer" OFF)
option(BASALT_RBD "Serve Ceph's RBD images, if librbd's headers are installed" ON)
option(BASALT_FUZZ "Build only the libraries and the fuzz targets; needs Clang" OFF)
include(CTest)
include(GNUInstallDirs)

set(CMAKE_C_STANDARD 17)
# The fio engine is a shared object.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ON)
# Assertions stay on: to stop is better than to store the wrong thing.
set(CMAKE_C_FLAGS_RELEASE "-O2 -g")
if(NOT CMAKE_BUILD_TYPE)
	set(CMAKE_BUILD_TYPE Release)
endif()

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wvla
	"$<$<COMPILE_LANGUAGE:C>:-Wmissing-prototypes;-Wstrict-prototypes>"
	-Wno-unused-parameter -Wno-missing-field-initializers
	-fno-strict-aliasing -fno-semantic-interposition -fstack-protector-strong
	-fstack-clash-protection)
# Assertions name their files. A package must not show where it was built.
add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=
	-fmacro-prefix-map=${PROJECT_BINARY_DIR}/=)
if(BASALT_SANITIZE)
	add_compile_options(-O1 -fsanitize=address,undefined -fno-sanitize-recover=all
		-fno-omit-frame-pointer)
	add_link_options(-fsanitize=address,undefined)
elseif(BASALT_SANITIZE_THREADS)
	# It sees neither a copy that GCC expands in place nor the fences in DPDK's default rings.
	add_compile_options(-O1 -fsanitize=thread -fno-builtin -DRTE_USE_C11_MEM_MODEL)
	add_link_options(-fsanitize=thread)
else()
	set(CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE ON)
endif()

if(BASALT_FUZZ)
	include(tests/fuzz/instrument.cmake)
endif()

find_package(PkgConfig REQUIRED)
find_package(Python3 3.11 REQUIRED)
foreach(library blkid jansson libbsd libcrypto libibverbs libisal librdmacm libssl libsystemd
		liburing libuv numa uuid)
	pkg_check_modules(${library} REQUIRED IMPORTED_TARGET ${library})
endforeach()

# Linked statically, since the shared library loads every installed driver at each start.
pkg_check_modules(dpdk REQUIRED libdpdk>=22.11)
add_library(dpdk INTERFACE)
target_include_directories(dpdk SYSTEM INTERFACE ${dpdk_INCLUDE_DIRS})
target_compile_options(dpdk INTERFACE ${dpdk_CFLAGS_OTHER})
target_link_directories(dpdk INTERFACE ${dpdk_LIBRARY_DIRS})
# Drivers register themselves, so nothing names them. As one word, no tool can reorder this.
set(dpdk_drivers bus_pci bus_vdev dma_idxd dma_ioat dma_skeleton)
list(TRANSFORM dpdk_drivers REPLACE ".+" "-l:librte_\\0.a")
list(JOIN dpdk_drivers "," dpdk_drivers)
target_link_libraries(dpdk INTERFACE -Wl,--whole-archive,${dpdk_drivers},--no-whole-archive
	:librte_dmadev.a :librte_pci.a :librte_ring.a :librte_eal.a :librte_telemetry.a :librte_kvargs.a
	PkgConfig::jansson PkgConfig::libbsd PkgConfig::numa)

set(generated ${PROJECT_BINARY_DIR}/generated)
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/daemon ${generated})
configure_file(daemon/core/version.h.in ${generated}/core/version.h)
file(GLOB_RECURSE schema CONFIGURE_DEPENDS rpc/schema/*.toml rpc/schema/*.py)
add_custom_command(
	OUTPUT ${generated}/api/api.h ${generated}/api/api.c
		${generated}/rpc/handlers.h ${generated}/rpc/types.c ${generated}/rpc/invoke.c
	COMMAND Python3::Interpreter -B ${PROJECT_SOURCE_DIR}/rpc/schema/generate.py --c ${generated}
	DEPENDS ${schema})
add_library(api STATIC ${generated}/api/api.c)

# Each folder is one library, and links only what lies below it.
function(basalt_library name folder)
	file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
	add_library(${name} STATIC ${sources})
	target_link_libraries(${name} PUBLIC ${ARGN})
	set_property(GLOBAL APPEND PROPERTY basalt_libraries ${name})
endfunction()

basalt_library(core daemon/core api dpdk PkgConfig::libuv PkgConfig::uuid)
basalt_library(state daemon/state core PkgConfig::libisal)
basalt_library(bdev daemon/bdev state resolv)
basalt_library(bdev_null bdev_modules/null bdev)
basalt_library(bdev_malloc bdev_modules/malloc bdev)
basalt_library(bdev_file bdev_modules/file bdev PkgConfig::liburing aio)
basalt_library(bdev_delay bdev_modules/delay bdev)
basalt_library(bdev_error bdev_modules/error bdev)
basalt_library(blob daemon/blob bdev PkgConfig::blkid)
basalt_library(blobfs daemon/blobfs blob)
basalt_library(bdev_lvol bdev_modules/lvol blob)
basalt_library(bdev_partition bdev_modules/partition bdev)
basalt_library(auth daemon/auth state resolv PkgConfig::libcrypto)
# Only librbd's headers are needed, since the module loads the library at its first use.
find_path(rbd_headers rbd/librbd.h NO_CACHE)
# The fuzzer runs no handler, so it takes the stand-in, which keeps that one building.
if(BASALT_RBD AND rbd_headers AND NOT BASALT_FUZZ)
	basalt_library(bdev_rbd bdev_modules/rbd bdev auth ${CMAKE_DL_LIBS})
	target_include_directories(bdev_rbd SYSTEM PRIVATE ${rbd_headers})
else()
	message(STATUS "Building without Ceph, which needs librbd-dev and BASALT_RBD")
	basalt_library(bdev_rbd bdev_modules/rbd/absent bdev)
endif()
basalt_library(nvme daemon/nvme auth)
basalt_library(bdev_nvme bdev_modules/nvme nvme bdev)
basalt_library(nvmf daemon/nvmf nvme bdev)
basalt_library(scsi daemon/scsi bdev)
basalt_library(socket transports/socket state)
basalt_library(tcp transports/tcp socket nvmf PkgConfig::libisal PkgConfig::libssl)
basalt_library(iscsi transports/iscsi socket scsi auth)
# DPDK's vhost library has its network device in it, which brings the rest.
basalt_library(vhost transports/vhost scsi :librte_vhost.a :librte_net.a :librte_mbuf.a
	:librte_mempool.a)
basalt_library(rdma transports/rdma nvmf PkgConfig::libibverbs PkgConfig::librdmacm)
basalt_library(pcie transports/pcie nvme)
basalt_library(dma transports/dma pcie)
basalt_library(rpc_codec rpc core PkgConfig::jansson)
target_sources(rpc_codec PRIVATE ${generated}/rpc/types.c)
basalt_library(config daemon/config rpc_codec nvmf dma iscsi vhost bdev_nvme bdev_partition
	bdev_rbd)
basalt_library(rpc_methods rpc/methods config bdev_null bdev_malloc bdev_file bdev_delay bdev_error
	bdev_lvol blobfs)
target_sources(rpc_methods PRIVATE ${generated}/rpc/invoke.c)
basalt_library(rpc_server rpc/server rpc_methods)
basalt_library(library daemon/library rpc_methods tcp pcie rdma)

if(BUILD_TESTING)
	add_subdirectory(tests/fuzz)
endif()
if(BASALT_FUZZ)
	return()
endif()

file(GLOB basaltd_sources CONFIGURE_DEPENDS daemon/apps/basaltd/*.c)
add_executable(basaltd ${basaltd_sources})
target_link_libraries(basaltd PRIVATE rpc_server library PkgConfig::libsystemd)

add_subdirectory(daemon/apps/fio)
add_subdirectory(daemon/apps/perf)
add_subdirectory(daemon/library)
pkg_check_modules(rocksdb IMPORTED_TARGET rocksdb>=7.8)
if(rocksdb_FOUND)
	enable_language(CXX)
	set(CMAKE_CXX_STANDARD 17)
	set(CMAKE_CXX_EXTENSIONS OFF)
	set(CMAKE_CXX_FLAGS_RELEASE ${CMAKE_C_FLAGS_RELEASE})
	add_subdirectory(daemon/apps/rocksdb)
else()
	message(STATUS "Leaving out the RocksDB adapter: librocksdb-dev is not installed")
endif()
add_subdirectory(packaging)
add_subdirectory(systemd)

if(BUILD_TESTING)
	add_subdirectory(tests/model)
	add_subdirectory(tests/tools)
	add_subdirectory(tests/unit)
endif()
