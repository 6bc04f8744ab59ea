/* The small parsers of text. An input is a byte that picks one, and its strings, between NULs. */
#include <stdlib.h>

#include "core/env.h"
#include "core/suggest.h"
#include "core/utf8.h"
#include "nvme/address.h"
#include "nvme/location.h"
#include "nvmf/nvmf.h"
#include "rpc/codec.h"
#include "state/setting.h"
#include "tests/fuzz/disk.h"
#include "tests/fuzz/harness.h"

#define NQN "nqn.2026-01.org.example:fuzz"

enum { STRINGS = 4 };

static struct fuzz_disk disk = {.bytes = 4 * KIB};
static struct error error;

/* Names are never looked up, and nothing here connects or listens. */
static void try_address(char *const *texts)
{
	const struct api_address given = {
		.trtype = texts[0], .traddr = texts[1], .trsvcid = texts[2], .adrfam = texts[3]};
	struct nvme_address address, again;

	if (nvme_address_parse(&given, &address, &error))
		return;

	const struct api_address reported = nvme_address_report(&address);
	CHECK_OK(nvme_address_parse(&reported, &again, &error), &error);
	CHECK(nvme_address_equal(&address, &again));
	CHECK(strstr(nvme_address_to_text(&address).text, address.host));
}

static void try_location(char *const *texts)
{
	struct nvme_location location;
	uint32_t nsid;

	if (nvme_location_parse(texts[0], &location, &nsid, &error) ||
	    (*texts[1] && nvme_location_set(&location, texts[1], texts[2], &error)) ||
	    nvme_location_normalize(&location, &error))
		return;

	struct nvme_location again = location;
	CHECK_OK(nvme_location_normalize(&again, &error), &error);
	CHECK(nvme_location_equal(&location, &again));
	CHECK(strstr(nvme_location_to_text(&location).text, location.traddr));
}

static void try_utf8(char *const *texts)
{
	json_t *strict = json_string(texts[0]), *repaired = rpc_encode_text(texts[0]);

	CHECK(utf8_is_valid(texts[0]) == (strict != NULL) && repaired);
	json_decref(strict);
	json_decref(repaired);
}

static void try_cores(char *const *texts)
{
	cpu_set_t cores;

	if (env_parse_cores(texts[0], &cores, &error) == 0)
		CHECK(CPU_COUNT(&cores) >= 1 && CPU_COUNT(&cores) <= REACTORS_MAX);
}

static void try_uuid(char *const *texts)
{
	struct uuid uuid;

	if (uuid_from_text(texts[0], &uuid))
		CHECK(strcasecmp(uuid_to_text(uuid).text, texts[0]) == 0);
}

static void try_suggestion(char *const *texts)
{
	struct suggestion suggestion = {.typed = texts[0]};

	suggestion_offer(&suggestion, texts[1]);
	suggestion_offer(&suggestion, texts[2]);
	CHECK(!suggestion.nearest || strstr(suggestion_hint(&suggestion), suggestion.nearest));
}

/* These would split a line of the state. */
static void try_setting_key(char *const *texts)
{
	CHECK(!strpbrk(
		setting_under(setting_key(SETTING_BDEV, texts[0]), "part", "%s", texts[1]).text,
		" \t\n"));
}

static void try_discovery_filter(char *const *texts)
{
	nvmf_set_config(&(struct api_nvmf_set_config){.discovery_filter = texts[0]}, &error);
}

static void try_subsystem_await(char *const *texts)
{
	const struct api_nvmf_create_subsystem params = {
		.nqn = texts[0],
		.serial_number = texts[1],
		.model_number = texts[2],
		.min_cntlid = 1,
		.max_cntlid = 1,
	};
	struct nvmf_subsystem *subsystem;

	if (nvmf_subsystem_create(&params, &error))
		return;
	CHECK_OK(nvmf_subsystem_find(texts[0], &subsystem, &error), &error);
	nvmf_host_add(subsystem, texts[3], (struct key_names){0}, &error);
	fuzz_call_await("nvmf_get_subsystems", "{}");
	CHECK_OK(nvmf_subsystem_delete_await(subsystem, &error), &error);
}

static void try_identifiers_await(char *const *texts)
{
	const struct api_namespace params = {
		.bdev_name = "disk", .nguid = texts[0], .eui64 = texts[1]};
	struct nvmf_subsystem *subsystem;
	uint32_t nsid;

	CHECK_OK(nvmf_subsystem_find(NQN, &subsystem, &error), &error);
	if (nvmf_namespace_add(subsystem, &params, NULL, &nsid, &error) == 0)
		CHECK_OK(nvmf_namespace_remove_await(subsystem, nsid, &error), &error);
}

static const struct {
	void (*try_await)(char *const *texts);
	const char *seed[STRINGS];
} parsers[] = {
	{try_address, {"TCP", "192.0.2.1", "4420", "IPv4"}},
	{try_address, {"rdma", "[fe80::1%1]", "1"}},
	{try_location, {"trtype:PCIe traddr=0000.17.00.0 ns:1"}},
	{try_location,
	 {"trtype:TCP adrfam:IPv6 traddr:::1 trsvcid:1 hostaddr:::1", "hostsvcid", "2"}},
	{try_location, {"trtype:RDMA traddr:a.example subnqn:" NQN, "hostnqn", NQN}},
	{try_utf8, {"aé€\xf0\x9f\x98\x80"}},
	{try_cores, {"[0, 2-3,127]"}},
	{try_cores, {"0x1f"}},
	{try_uuid, {"3f2b8c1e-5a47-4d09-b6e3-7c1d9a0f4e52"}},
	{try_suggestion, {"parmas", "params", "Param"}},
	{try_setting_key, {"a b/%", "c"}},
	{try_discovery_filter, {"transport,address,svcid"}},
	{try_subsystem_await, {NQN "2", "serial", "model", NQN}},
	{try_identifiers_await, {"3C1F7A52-9D044E6B8A315B7E2F90C6D8", "01:23:45:67:89:ab:cd:ef"}},
};

static void run_await(struct input input)
{
	size_t parser = input_u8(&input) % ARRAY_SIZE(parsers);
	char *texts[STRINGS];

	for (size_t i = 0; i < STRINGS; i++)
		texts[i] = input_text(&input);
	parsers[parser].try_await(texts);
	for (size_t i = 0; i < STRINGS; i++)
		free(texts[i]);
}

static void seed_parser(size_t parser, size_t least_bytes)
{
	seed_u8((uint8_t)parser);
	for (size_t i = 0; i < STRINGS && parsers[parser].seed[i]; i++) {
		seed_text(parsers[parser].seed[i]);
		for (size_t length = strlen(parsers[parser].seed[i]); length < least_bytes;
		     length++)
			seed_u8('a');
		seed_u8(0);
	}
	seed_end();
}

/* Mutation alone is slow to bring several strings to their limits at once. */
static void seed_await(void)
{
	for (size_t parser = 0; parser < ARRAY_SIZE(parsers); parser++) {
		seed_parser(parser, 0);
		seed_parser(parser, NVME_NQN_MAX);
		seed_parser(parser, UINT8_MAX);
	}
}

static void start_await(void)
{
	CHECK_OK(nvmf_start(&error), &error);
	fuzz_call_await("bdev_set_options", "{'bdev_auto_examine': false}");
	fuzz_call_await("nvmf_create_subsystem", "{'nqn': '" NQN "'}");
	disk_wipe(&disk);
	disk_register(&disk, "disk", 512);
}

FUZZ_TARGET(text, run_await, seed_await, .max_bytes = 4 * KIB, .brief_runs = 30000,
	    .start_await = start_await)
