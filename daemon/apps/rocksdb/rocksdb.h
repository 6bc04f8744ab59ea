/* RocksDB on blobfs. This is C++17; build with `pkg-config --cflags --libs basalt-rocksdb`. */
#pragma once

#include <memory>

#include <basalt/blobfs/blobfs.h>
#include <basalt/library/library.h>
#include <rocksdb/file_system.h>

namespace basalt
{

/* Give it to rocksdb::NewCompositeEnv(). Close every database before the blobfs is unmounted. */
std::shared_ptr<rocksdb::FileSystem> rocksdb_file_system(blobfs *fs);

} // namespace basalt
