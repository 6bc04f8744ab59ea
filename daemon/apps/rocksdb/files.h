/* RocksDB's four kinds of open file. */
#pragma once

#include <cerrno>
#include <forward_list>
#include <memory>
#include <mutex>

#include <basalt/blobfs/blobfs.h>
#include <rocksdb/file_system.h>

namespace basalt::adapter
{

using rocksdb::IODebugContext;
using rocksdb::IOOptions;
using rocksdb::IOStatus;
using rocksdb::Slice;

/* Calls a function of blobfs, whose last parameter is the error. */
template <typename Function, typename... Arguments>
IOStatus call(Function function, Arguments... arguments)
{
	struct error error;
	int rc = function(arguments..., &error);

	if (rc == 0)
		return IOStatus::OK();
	if (rc == -ENOENT)
		return IOStatus::PathNotFound(error.text);
	if (rc != -ENOSPC)
		return IOStatus::IOError(error.text);

	IOStatus full = IOStatus::NoSpace(error.text);
	full.SetRetryable(true);
	return full;
}

using File = std::unique_ptr<blobfs_file, decltype(&blobfs_close)>;

/* Calls a function of a file that RocksDB may have closed. */
template <typename Function, typename... Arguments>
IOStatus call_if_open(Function function, const File &file, Arguments... arguments)
{
	return file ? call(function, file.get(), arguments...)
		    : IOStatus::IOError("the file has been closed");
}

inline IOStatus read(const File &file, uint64_t offset, size_t bytes, Slice *result, char *scratch)
{
	size_t got = 0;
	IOStatus status = call_if_open(blobfs_read, file, offset, scratch, bytes, &got);

	*result = Slice(scratch, got);
	return status;
}

/* RocksDB expects what it has closed to outlast its process, as it does in the kernel's cache. */
inline IOStatus sync_and_close(File &file)
{
	IOStatus status = file ? call(blobfs_sync, file.get()) : IOStatus::OK();

	file.reset();
	return status;
}

class SequentialFile final : public rocksdb::FSSequentialFile
{
public:
	explicit SequentialFile(File opened) : file(std::move(opened))
	{
	}

	IOStatus Read(size_t bytes, const IOOptions &, Slice *result, char *scratch,
		      IODebugContext *) override
	{
		IOStatus status = read(file, position, bytes, result, scratch);

		position += result->size();
		return status;
	}

	IOStatus Skip(uint64_t bytes) override
	{
		position += bytes;
		return IOStatus::OK();
	}

private:
	File file;
	uint64_t position = 0;
};

class RandomAccessFile final : public rocksdb::FSRandomAccessFile
{
public:
	explicit RandomAccessFile(File opened) : file(std::move(opened))
	{
	}

	IOStatus Read(uint64_t offset, size_t bytes, const IOOptions &, Slice *result,
		      char *scratch, IODebugContext *) const override
	{
		return scratch ? read(file, offset, bytes, result, scratch)
			       : lend(offset, bytes, result);
	}

private:
	/*
	 * With allow_mmap_reads, plain and cuckoo tables want memory that lasts as the file does.
	 */
	IOStatus lend(uint64_t offset, size_t bytes, Slice *result) const
	{
		const std::lock_guard<std::mutex> guard(loans_guard);
		uint64_t size = blobfs_size(file.get());
		std::string &loan =
			loans.emplace_front(std::min(bytes, size - std::min(offset, size)), '\0');

		return read(file, offset, loan.size(), result, loan.data());
	}

	File file;
	mutable std::mutex loans_guard;
	mutable std::forward_list<std::string> loans;
};

class WritableFile final : public rocksdb::FSWritableFile
{
public:
	explicit WritableFile(File opened) : file(std::move(opened))
	{
	}

	~WritableFile() override
	{
		sync_and_close(file).PermitUncheckedError();
	}

	using FSWritableFile::Append;

	IOStatus Append(const Slice &data, const IOOptions &, IODebugContext *) override
	{
		return call_if_open(blobfs_append, file, data.data(), data.size());
	}

	IOStatus Truncate(uint64_t size, const IOOptions &, IODebugContext *) override
	{
		return call_if_open(blobfs_truncate, file, size);
	}

	/* It asks only that readers see the data, which they do. */
	IOStatus Flush(const IOOptions &, IODebugContext *) override
	{
		return IOStatus::OK();
	}

	IOStatus Sync(const IOOptions &, IODebugContext *) override
	{
		return call_if_open(blobfs_sync, file);
	}

	bool IsSyncThreadSafe() const override
	{
		return true;
	}

	IOStatus Close(const IOOptions &, IODebugContext *) override
	{
		closed_size = GetFileSize({}, nullptr);
		return sync_and_close(file);
	}

	uint64_t GetFileSize(const IOOptions &, IODebugContext *) override
	{
		return file ? blobfs_size(file.get()) : closed_size;
	}

private:
	File file;
	uint64_t closed_size = 0;
};

class RandomRWFile final : public rocksdb::FSRandomRWFile
{
public:
	explicit RandomRWFile(File opened) : file(std::move(opened))
	{
	}

	~RandomRWFile() override
	{
		sync_and_close(file).PermitUncheckedError();
	}

	IOStatus Write(uint64_t offset, const Slice &data, const IOOptions &,
		       IODebugContext *) override
	{
		return call_if_open(blobfs_write, file, offset, data.data(), data.size());
	}

	IOStatus Read(uint64_t offset, size_t bytes, const IOOptions &, Slice *result,
		      char *scratch, IODebugContext *) const override
	{
		return read(file, offset, bytes, result, scratch);
	}

	IOStatus Flush(const IOOptions &, IODebugContext *) override
	{
		return IOStatus::OK();
	}

	IOStatus Sync(const IOOptions &, IODebugContext *) override
	{
		return call_if_open(blobfs_sync, file);
	}

	IOStatus Close(const IOOptions &, IODebugContext *) override
	{
		return sync_and_close(file);
	}

private:
	File file;
};

} // namespace basalt::adapter
