/*
 * Uses the blobfs on the bdev "Disk" of a configuration, for the tests and the benchmark.
 *
 * `blobfs-tool CONFIG dump` prints each file's name and data, in hexadecimal.
 *
 * `blobfs-tool CONFIG look-up` makes a blobfs of many files, and prints the nanoseconds of a
 * look-up: among few, of the same among many, and of any.
 */
#include <basalt/basalt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FEW = 1000, MANY = 100000, LOOK_UPS = 2000000 };

static struct error error;

static void must(int rc)
{
	if (rc == 0)
		return;
	fprintf(stderr, "%s\n", error.text);
	_Exit(EXIT_FAILURE);
}

static void print_hex(const void *data, size_t bytes)
{
	for (size_t i = 0; i < bytes; i++)
		printf("%02x", ((const unsigned char *)data)[i]);
}

static void dump(struct blobfs *fs)
{
	for (struct blobfs_entry entry = {0}; blobfs_list_next(fs, "", &entry);) {
		struct blobfs_file *file;
		char data[1000];
		size_t got = 0;

		print_hex(entry.name, strlen(entry.name));
		putchar(':');
		must(blobfs_open(fs, entry.name, 0, &file, &error));
		for (uint64_t at = 0; at < entry.stat.size; at += got) {
			must(blobfs_read(file, at, data, sizeof(data), &got, &error));
			print_hex(data, got);
		}
		blobfs_close(file);
		putchar('\n');
	}
}

/* Not by printf(), which would take longer than the look-up. */
static const char *name_of(uint64_t number)
{
	static char name[] = "/data/tables/000000.sst";

	for (char *digit = strchr(name, '.') - 1; *digit != '/'; digit--, number /= 10)
		*digit = (char)('0' + number % 10);
	return name;
}

static void create_files(struct blobfs *fs, uint64_t first, uint64_t end)
{
	struct blobfs_file *file;

	for (uint64_t number = first; number < end; number++) {
		must(blobfs_open(fs, name_of(number), BLOBFS_CREATE, &file, &error));
		blobfs_close(file);
	}
}

static void time_look_ups(struct blobfs *fs, uint64_t among)
{
	uint64_t start = ticks_now(), state = 1;
	struct blobfs_stat stat;

	for (int i = 0; i < LOOK_UPS; i++) {
		state = state * 6364136223846793005 + 1442695040888963407;
		must(blobfs_look_up(fs, name_of((state >> 32) * among >> 32), &stat, &error));
	}
	printf("%f\n", (double)(ticks_now() - start) * 1e9 / (double)ticks_per_second() / LOOK_UPS);
}

static void look_up(struct blobfs *fs)
{
	create_files(fs, 0, FEW);
	time_look_ups(fs, FEW);
	create_files(fs, FEW, MANY);
	time_look_ups(fs, FEW);
	time_look_ups(fs, MANY);
}

int main(int count, char **arguments)
{
	struct blobfs *fs;

	if (count != 3)
		must(error_set(&error, -EINVAL, "usage: blobfs-tool CONFIG dump|look-up"));

	bool dumps = strcmp(arguments[2], "dump") == 0;
	must(basalt_start(&(struct basalt_options){.config_path = arguments[1]}, &error));
	if (!dumps)
		must(blobfs_format("Disk", &(struct blobfs_format_options){0}, &error));
	must(blobfs_mount("Disk", &(struct blobfs_options){0}, &fs, &error));
	(dumps ? dump : look_up)(fs);
	must(blobfs_unmount(fs, &error));
	basalt_stop();
}
