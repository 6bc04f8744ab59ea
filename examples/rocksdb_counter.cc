/*
 * Counts its runs in a RocksDB database that lies on a bdev, and makes the blobfs if there is none.
 *
 *	c++ rocksdb_counter.cc $(pkg-config --cflags --libs basalt-rocksdb) -o rocksdb_counter
 *	./rocksdb_counter basalt.json Disk0
 */
#include <basalt/rocksdb.h>
#include <iostream>
#include <rocksdb/db.h>

static rocksdb::Status count_run(blobfs *fs)
{
	const auto env = rocksdb::NewCompositeEnv(basalt::rocksdb_file_system(fs));
	rocksdb::Options options;
	rocksdb::WriteOptions durably;
	rocksdb::DB *opened = nullptr;
	std::string runs;

	options.env = env.get();
	options.create_if_missing = true;
	durably.sync = true;

	rocksdb::Status status = rocksdb::DB::Open(options, "/counter", &opened);
	const std::unique_ptr<rocksdb::DB> db(opened);
	if (status.ok())
		status = db->Get({}, "runs", &runs);
	if (!status.ok() && !status.IsNotFound())
		return status;
	runs = std::to_string(runs.empty() ? 1 : std::stoi(runs) + 1);
	if ((status = db->Put(durably, "runs", runs)).ok())
		std::cout << "This is run " << runs << '\n';
	return status;
}

static int run_on(const char *bdev, struct error *error)
{
	const blobfs_options options{};
	const blobfs_format_options format{};
	blobfs *fs = nullptr;
	int rc = blobfs_mount(bdev, &options, &fs, error);

	/* Without `force`, this refuses a device that holds something else. */
	if (rc == -EILSEQ && (rc = blobfs_format(bdev, &format, error)) == 0)
		rc = blobfs_mount(bdev, &options, &fs, error);
	if (rc)
		return rc;

	const rocksdb::Status status = count_run(fs);
	rc = blobfs_unmount(fs, error);
	return status.ok() ? rc : error_set(error, -EIO, "%s", status.ToString().c_str());
}

int main(int count, char **arguments)
{
	struct error error = {"give a configuration file, and the name of a bdev in it"};
	basalt_options options{};
	int rc = -EINVAL;

	options.config_path = arguments[1];
	if (count == 3 && (rc = basalt_start(&options, &error)) == 0) {
		rc = run_on(arguments[2], &error);
		basalt_stop();
	}
	if (rc)
		std::cerr << error.text << '\n';
	return rc ? EXIT_FAILURE : EXIT_SUCCESS;
}
