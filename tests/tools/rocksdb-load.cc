/*
 * Drives RocksDB for the tests and the benchmark, on blobfs or on the kernel's file system.
 *
 *	rocksdb-load PLACE COMMAND [NUMBER]...
 *
 * PLACE is a folder, or a configuration file whose bdev "Disk" holds a blobfs.
 *
 *   write FIRST             writes keys from FIRST on until it is killed or fails; after each
 *                           sync, prints how many are safe and how many compactions are running
 *   check COUNT             reads back the first COUNT of those, and all checksums
 *   maintain                takes a checkpoint, ingests a table, and destroys both databases
 *   plain                   writes and reads plain tables, which RocksDB wants mapped
 *   fill KEYS THREADS SYNC  prints the writes a second, of keys in random order
 *   read KEYS THREADS MS    prints the random reads a second, and the bytes read for each
 */
#include <algorithm>
#include <atomic>
#include <basalt/rocksdb.h>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <random>
#include <rocksdb/convenience.h>
#include <rocksdb/db.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/slice_transform.h>
#include <rocksdb/table.h>
#include <rocksdb/utilities/checkpoint.h>
#include <thread>

namespace
{

using Clock = std::chrono::steady_clock;
using Database = std::unique_ptr<rocksdb::DB>;
using std::string;

constexpr size_t VALUE_BYTES = 400;
constexpr uint64_t KEYS_PER_SYNC = 50;

[[noreturn]] void fail(const string &why)
{
	std::cerr << why << std::endl;
	_Exit(EXIT_FAILURE);
}

void must(const rocksdb::Status &status)
{
	if (!status.ok())
		fail(status.ToString());
}

/* A permutation, so that keys that are written in turn lie far apart. */
uint64_t scatter(uint64_t number)
{
	number = (number ^ number >> 31) * 0x9e3779b97f4a7c15;
	return (number ^ number >> 29) * 0xbf58476d1ce4e5b9;
}

string key_of(uint64_t number)
{
	char key[17];

	snprintf(key, sizeof(key), "%016" PRIx64, scatter(number));
	return key;
}

string value_of(uint64_t number)
{
	string value(VALUE_BYTES, '\0');

	for (size_t at = 0; at < VALUE_BYTES; at += sizeof(number)) {
		uint64_t word = scatter(number * VALUE_BYTES + at);

		memcpy(&value[at], &word, sizeof(word));
	}
	return value;
}

void expect_key(const Database &db, uint64_t number)
{
	rocksdb::PinnableSlice value;
	const rocksdb::Status status =
		db->Get({}, db->DefaultColumnFamily(), key_of(number), &value);

	if (!status.ok() || value != value_of(number))
		fail("key " + std::to_string(number) + " is lost or wrong: " + status.ToString());
}

Database open(const rocksdb::Options &options, const string &path)
{
	rocksdb::DB *db = nullptr;

	must(rocksdb::DB::Open(options, path, &db));
	return Database(db);
}

/* Small tables keep a compaction running. */
void make_busy(rocksdb::Options &options)
{
	options.write_buffer_size = 256 << 10;
	options.target_file_size_base = 512 << 10;
	options.max_bytes_for_level_base = 1 << 20;
	options.level0_file_num_compaction_trigger = 2;
}

/* Every read of a key goes to the device. */
void make_direct(rocksdb::Options &options)
{
	rocksdb::BlockBasedTableOptions table;

	table.no_block_cache = true;
	table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
	options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
	options.use_direct_reads = options.use_direct_io_for_flush_and_compaction = true;
}

[[noreturn]] void write_forever(const Database &db, uint64_t next)
{
	for (rocksdb::WriteOptions options;;) {
		uint64_t compactions = 0;

		options.sync = (next + 1) % KEYS_PER_SYNC == 0;
		must(db->Put(options, key_of(next), value_of(next)));
		next++;
		if (options.sync &&
		    db->GetIntProperty("rocksdb.num-running-compactions", &compactions))
			std::cout << next << ' ' << compactions << std::endl;
	}
}

void check(const Database &db, uint64_t count)
{
	for (uint64_t number = 0; number < count; number++)
		expect_key(db, number);
	must(db->VerifyChecksum());
}

void maintain(const rocksdb::Options &options, const string &path)
{
	constexpr uint64_t keys = 2000;
	const string copy = path + "-copy", table = path + ".sst";
	Database db = open(options, path);
	rocksdb::Checkpoint *checkpoint = nullptr;
	rocksdb::SstFileWriter writer({}, options);
	rocksdb::DB *again = nullptr;
	std::vector<string> left;

	for (uint64_t number = 0; number < keys; number++)
		must(db->Put({}, key_of(number), value_of(number)));
	if (rocksdb::DB::Open(options, path + "//", &again).ok())
		fail("the database was opened twice");
	must(rocksdb::Checkpoint::Create(db.get(), &checkpoint));
	must(std::unique_ptr<rocksdb::Checkpoint>(checkpoint)->CreateCheckpoint(copy));
	must(db->Close());

	db = open(options, copy);
	must(writer.Open(table));
	must(writer.Put(key_of(keys), value_of(keys)));
	must(writer.Finish());
	must(db->IngestExternalFile({table}, {}));
	check(db, keys + 1);
	db.reset();

	must(options.env->DeleteFile(table));
	must(rocksdb::DestroyDB(path, options));
	must(rocksdb::DestroyDB(copy, options));
	must(options.env->GetChildren(path + "/..", &left));
	if (!left.empty())
		fail(left.front() + " is left");
}

void use_plain_tables(rocksdb::Options options, const string &path)
{
	constexpr uint64_t keys = 2000;

	options.table_factory.reset(rocksdb::NewPlainTableFactory());
	options.prefix_extractor.reset(rocksdb::NewFixedPrefixTransform(4));
	options.allow_mmap_reads = true;

	const Database db = open(options, path);
	for (uint64_t number = 0; number < keys; number++)
		must(db->Put({}, key_of(number), value_of(number)));
	must(db->Flush({}));
	for (uint64_t number = 0; number < keys; number++)
		expect_key(db, number);
}

/* Returns the seconds that they took. */
template <typename Work> double run_threads(uint64_t count, const Work &work)
{
	const Clock::time_point start = Clock::now();
	std::vector<std::thread> threads;

	for (uint64_t i = 0; i < count; i++)
		threads.emplace_back(work, i);
	for (std::thread &thread : threads)
		thread.join();
	return std::chrono::duration<double>(Clock::now() - start).count();
}

/* The time runs until all is in tables, and no compaction is due. */
void fill(const Database &db, uint64_t keys, uint64_t threads, bool sync)
{
	double seconds = run_threads(threads, [&](uint64_t first) {
		rocksdb::WriteOptions options;

		options.sync = sync;
		for (uint64_t number = first; number < keys; number += threads)
			must(db->Put(options, key_of(number), value_of(number)));
	});
	seconds += run_threads(1, [&](uint64_t) {
		must(db->Flush({}));
		for (uint64_t due = 1, running = 1; due || running;) {
			std::this_thread::sleep_for(std::chrono::milliseconds(1));
			db->GetIntProperty("rocksdb.compaction-pending", &due);
			db->GetIntProperty("rocksdb.num-running-compactions", &running);
		}
	});
	std::cout << static_cast<double>(keys) / seconds << '\n';
}

/* As the kernel counts them, for all of the process. */
double bytes_read_from_disk()
{
	std::ifstream counters("/proc/self/io");
	string name;
	double value = 0;

	while (counters >> name >> value && name != "read_bytes:")
		continue;
	return value;
}

void read(const Database &db, uint64_t keys, uint64_t threads, uint64_t milliseconds)
{
	const Clock::time_point end = Clock::now() + std::chrono::milliseconds(milliseconds);
	const double bytes_before = bytes_read_from_disk();
	std::atomic<uint64_t> total = 0;
	const double seconds = run_threads(threads, [&](uint64_t seed) {
		uint64_t reads = 0;

		for (std::mt19937_64 random(seed); Clock::now() < end; reads++)
			expect_key(db, random() % keys);
		total += reads;
	});
	const auto reads = static_cast<double>(total);

	std::cout << reads / seconds << ' ' << (bytes_read_from_disk() - bytes_before) / reads
		  << '\n';
}

void run(rocksdb::Env *env, const string &path, const string &command,
	 const std::vector<uint64_t> &numbers)
{
	rocksdb::Options options;

	options.env = env;
	options.create_if_missing = command != "check" && command != "read";
	options.compression = rocksdb::kNoCompression;
	(numbers.size() == 3 ? make_direct : make_busy)(options);
	if (command == "write" && numbers.size() == 1)
		write_forever(open(options, path), numbers[0]);
	else if (command == "check" && numbers.size() == 1)
		check(open(options, path), numbers[0]);
	else if (command == "maintain" && numbers.empty())
		maintain(options, path);
	else if (command == "plain" && numbers.empty())
		use_plain_tables(options, path);
	else if (command == "fill" && numbers.size() == 3)
		fill(open(options, path), numbers[0], numbers[1], numbers[2]);
	else if (command == "read" && numbers.size() == 3)
		read(open(options, path), numbers[0], numbers[1], numbers[2]);
	else
		fail("there is no such command; see the head of rocksdb-load.cc");
}

} // namespace

int main(int count, char **arguments)
{
	if (count < 3)
		fail("usage: rocksdb-load PLACE COMMAND [NUMBER]...");

	std::vector<uint64_t> numbers;
	std::error_code absent;
	for (int i = 3; i < count; i++)
		numbers.push_back(strtoull(arguments[i], nullptr, 10));
	if (std::filesystem::is_directory(arguments[1], absent)) {
		run(rocksdb::Env::Default(), string(arguments[1]) + "/db", arguments[2], numbers);
		return EXIT_SUCCESS;
	}

	const blobfs_options mounting{};
	basalt_options options{};
	struct error error;
	blobfs *fs = nullptr;

	options.config_path = arguments[1];
	if (basalt_start(&options, &error) || blobfs_mount("Disk", &mounting, &fs, &error))
		fail(error.text);
	run(rocksdb::NewCompositeEnv(basalt::rocksdb_file_system(fs)).get(), "db", arguments[2],
	    numbers);
	if (blobfs_unmount(fs, &error))
		fail(error.text);
	basalt_stop();
}
