/*
 * Paths on blobfs, whose names are flat. A file's name is its absolute path. A directory is the
 * names that start with its path and a slash, and an empty file of just that name keeps it.
 */
#include "apps/rocksdb/rocksdb.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <mutex>
#include <set>

#include "apps/rocksdb/files.h"

namespace basalt::adapter
{
namespace
{

using rocksdb::FileOptions;
using std::string;

string name_of(const string &path)
{
	string name = std::filesystem::path("/./" + path).lexically_normal();

	if (name.back() == '/')
		name.pop_back();
	return name;
}

string prefix_of(const string &path)
{
	return name_of(path) + "/";
}

struct Lock final : rocksdb::FileLock {
	std::pair<const blobfs *, string> key;
};

/* Only this process has the device, but it may have several adapters on it. */
std::mutex locks_guard;
std::set<decltype(Lock::key)> locks; // NOLINT(cert-err58-cpp): an empty set cannot throw

class FileSystem final : public rocksdb::FileSystem
{
public:
	explicit FileSystem(blobfs *mounted) : fs(mounted)
	{
	}

	const char *Name() const override
	{
		return "Basalt";
	}

	IOStatus NewSequentialFile(const string &path, const FileOptions &,
				   std::unique_ptr<rocksdb::FSSequentialFile> *result,
				   IODebugContext *) override
	{
		return open<SequentialFile>(path, 0, result);
	}

	IOStatus NewRandomAccessFile(const string &path, const FileOptions &,
				     std::unique_ptr<rocksdb::FSRandomAccessFile> *result,
				     IODebugContext *) override
	{
		return open<RandomAccessFile>(path, 0, result);
	}

	IOStatus NewWritableFile(const string &path, const FileOptions &,
				 std::unique_ptr<rocksdb::FSWritableFile> *result,
				 IODebugContext *) override
	{
		return open<WritableFile>(path, BLOBFS_CREATE | BLOBFS_TRUNCATE, result);
	}

	IOStatus ReopenWritableFile(const string &path, const FileOptions &,
				    std::unique_ptr<rocksdb::FSWritableFile> *result,
				    IODebugContext *) override
	{
		return open<WritableFile>(path, BLOBFS_CREATE, result);
	}

	IOStatus NewRandomRWFile(const string &path, const FileOptions &,
				 std::unique_ptr<rocksdb::FSRandomRWFile> *result,
				 IODebugContext *) override
	{
		return open<RandomRWFile>(path, 0, result);
	}

	IOStatus NewDirectory(const string &path, const IOOptions &,
			      std::unique_ptr<rocksdb::FSDirectory> *result,
			      IODebugContext *) override
	{
		if (!is_directory(path))
			return IOStatus::PathNotFound("there is no such directory", path);
		*result = std::make_unique<Directory>();
		return IOStatus::OK();
	}

	IOStatus FileExists(const string &path, const IOOptions &, IODebugContext *) override
	{
		return is_file(path) || is_directory(path) ? IOStatus::OK() : IOStatus::NotFound();
	}

	IOStatus IsDirectory(const string &path, const IOOptions &, bool *result,
			     IODebugContext *) override
	{
		blobfs_stat stat;
		bool found = is_directory(path);

		if (result)
			*result = found;
		return found ? IOStatus::OK() : look_up(path, &stat);
	}

	IOStatus GetChildren(const string &path, const IOOptions &, std::vector<string> *children,
			     IODebugContext *) override
	{
		const string prefix = prefix_of(path);
		std::set<string> found;

		for (const string &name : list(prefix))
			found.insert(name.substr(0, name.find('/')));
		found.erase("");
		children->assign(found.begin(), found.end());
		return is_directory(path) ? IOStatus::OK() : IOStatus::NotFound();
	}

	IOStatus GetFileSize(const string &path, const IOOptions &, uint64_t *size,
			     IODebugContext *) override
	{
		blobfs_stat stat{};
		IOStatus status = look_up(path, &stat);

		*size = stat.size;
		return status;
	}

	IOStatus GetFileModificationTime(const string &path, const IOOptions &, uint64_t *seconds,
					 IODebugContext *) override
	{
		blobfs_stat stat{};
		IOStatus status = look_up(path, &stat);

		*seconds = static_cast<uint64_t>(stat.modified);
		return status;
	}

	IOStatus Truncate(const string &path, size_t size, const IOOptions &,
			  IODebugContext *) override
	{
		std::unique_ptr<WritableFile> file;
		IOStatus status = open<WritableFile>(path, 0, &file);

		if (status.ok())
			status = file->Truncate(size, {}, nullptr);
		return status.ok() ? file->Close({}, nullptr) : status;
	}

	IOStatus DeleteFile(const string &path, const IOOptions &, IODebugContext *) override
	{
		return call(blobfs_delete, fs, name_of(path).c_str());
	}

	IOStatus RenameFile(const string &from, const string &to, const IOOptions &,
			    IODebugContext *) override
	{
		if (!is_file(from) && is_directory(from))
			return rename_directory(prefix_of(from), prefix_of(to));
		return call(blobfs_rename, fs, name_of(from).c_str(), name_of(to).c_str());
	}

	IOStatus CreateDir(const string &path, const IOOptions &, IODebugContext *) override
	{
		if (is_directory(path))
			return IOStatus::IOError("the directory already exists", path);
		return CreateDirIfMissing(path, {}, nullptr);
	}

	IOStatus CreateDirIfMissing(const string &path, const IOOptions &,
				    IODebugContext *) override
	{
		if (is_file(path))
			return IOStatus::IOError("it exists, and is no directory", path);
		return touch(prefix_of(path));
	}

	IOStatus DeleteDir(const string &path, const IOOptions &, IODebugContext *) override
	{
		const std::vector<string> names = list(prefix_of(path));

		if (!names.empty() && !names.back().empty())
			return IOStatus::IOError("the directory is not empty", path);
		return call(blobfs_delete, fs, prefix_of(path).c_str());
	}

	IOStatus LockFile(const string &path, const IOOptions &, rocksdb::FileLock **result,
			  IODebugContext *) override
	{
		auto lock = std::make_unique<Lock>();
		IOStatus status = touch(name_of(path));
		const std::lock_guard<std::mutex> guard(locks_guard);

		lock->key = {fs, name_of(path)};
		if (status.ok() && !locks.insert(lock->key).second)
			status = IOStatus::IOError("this process already holds the lock", path);
		*result = status.ok() ? lock.release() : nullptr;
		return status;
	}

	IOStatus UnlockFile(rocksdb::FileLock *held, const IOOptions &, IODebugContext *) override
	{
		const std::unique_ptr<Lock> lock(static_cast<Lock *>(held));
		const std::lock_guard<std::mutex> guard(locks_guard);

		locks.erase(lock->key);
		return IOStatus::OK();
	}

	IOStatus GetAbsolutePath(const string &path, const IOOptions &, string *result,
				 IODebugContext *) override
	{
		*result = std::max(name_of(path), string("/"));
		return IOStatus::OK();
	}

	IOStatus GetTestDirectory(const IOOptions &, string *path, IODebugContext *) override
	{
		*path = "/test";
		return CreateDirIfMissing(*path, {}, nullptr);
	}

	IOStatus GetFreeSpace(const string &, const IOOptions &, uint64_t *bytes,
			      IODebugContext *) override
	{
		*bytes = blobfs_get_usage(fs).free_bytes;
		return IOStatus::OK();
	}

private:
	/* A change of a name is on the media as soon as it is made. */
	struct Directory final : rocksdb::FSDirectory {
		IOStatus Fsync(const IOOptions &, IODebugContext *) override
		{
			return IOStatus::OK();
		}

		IOStatus Close(const IOOptions &, IODebugContext *) override
		{
			return IOStatus::OK();
		}
	};

	template <typename Kind, typename Result>
	IOStatus open(const string &path, unsigned int flags, Result *result)
	{
		blobfs_file *file = nullptr;
		IOStatus status = call(blobfs_open, fs, name_of(path).c_str(), flags, &file);

		*result = file ? std::make_unique<Kind>(File(file, blobfs_close)) : nullptr;
		return status;
	}

	IOStatus touch(const string &name)
	{
		blobfs_file *file = nullptr;
		IOStatus status = call(blobfs_open, fs, name.c_str(), BLOBFS_CREATE, &file);

		if (file)
			blobfs_close(file);
		return status;
	}

	bool is_file(const string &path)
	{
		blobfs_stat stat;

		return call(blobfs_look_up, fs, name_of(path).c_str(), &stat).ok();
	}

	bool is_directory(const string &path)
	{
		blobfs_entry entry{};

		return name_of(path).empty() ||
		       blobfs_list_next(fs, prefix_of(path).c_str(), &entry);
	}

	/* A directory has no size. */
	IOStatus look_up(const string &path, blobfs_stat *stat)
	{
		IOStatus status = call(blobfs_look_up, fs, name_of(path).c_str(), stat);

		return !status.ok() && is_directory(path) ? IOStatus::OK() : status;
	}

	/* What follows the prefix in each name, in order. */
	std::vector<string> list(const string &prefix)
	{
		std::vector<string> names;

		for (blobfs_entry entry{}; blobfs_list_next(fs, prefix.c_str(), &entry);)
			names.emplace_back(entry.name + prefix.size());
		return names;
	}

	/* For a checkpoint. CURRENT goes last, so a crash leaves no part of one that would open. */
	IOStatus rename_directory(const string &from, const string &to)
	{
		const std::vector<string> there = list(to);
		std::vector<string> names = list(from);
		IOStatus status;

		if (to.compare(0, from.size(), from) == 0 ||
		    (!there.empty() && !there.back().empty()))
			return IOStatus::IOError("it is not empty, or lies in the one to rename",
						 to);
		std::stable_partition(names.begin(), names.end(),
				      [](const string &name) { return name != "CURRENT"; });
		for (auto name = names.begin(); status.ok() && name != names.end(); name++)
			status = call(blobfs_rename, fs, (from + *name).c_str(),
				      (to + *name).c_str());
		return status;
	}

	blobfs *fs;
};

} // namespace
} // namespace basalt::adapter

std::shared_ptr<rocksdb::FileSystem> basalt::rocksdb_file_system(blobfs *fs)
{
	return std::make_shared<adapter::FileSystem>(fs);
}
