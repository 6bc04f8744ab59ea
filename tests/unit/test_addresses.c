#include "tests/unit/harness.h"

#include <string.h>

#include "nvme/address.h"

static struct nvme_address parse(const char *host, const char *port)
{
	struct nvme_address address;
	struct error error;

	if (nvme_address_parse(&(struct api_address){"tcp", NULL, host, port}, &address, &error))
		fail_msg("%s", error.text);
	return address;
}

static void each_place_has_one_spelling(void **state)
{
	static const char *const cases[][3] = {
		{"192.0.2.1", "04420", "192.0.2.1:4420"},
		{"0:0:0:0:0:0:0:1", "1", "[::1]:1"},
		{"[2001:DB8:0::00A]", "65535", "[2001:db8::a]:65535"},
		{"::ffff:c000:201", "4420", "[::ffff:192.0.2.1]:4420"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct nvme_address address = parse(cases[i][0], cases[i][1]), again;
		struct nvme_address_text text = nvme_address_to_text(&address);
		struct api_address report = nvme_address_report(&address);
		struct sockaddr_storage socket;

		assert_string_equal(text.text, cases[i][2]);
		assert_int_equal(nvme_address_parse(&report, &again, &(struct error){0}), 0);
		assert_true(nvme_address_equal(&address, &again));
		assert_int_not_equal(nvme_address_to_socket(&address, &socket), 0);
		again = nvme_address_from_socket(NVMF_TRTYPE_TCP, &socket);
		assert_true(nvme_address_equal(&address, &again));
	}
}

static void host_port_and_transport_each_tell_places_apart(void **state)
{
	struct nvme_address place = parse("::1", "4420");
	struct nvme_address others[] = {parse("::2", "4420"), parse("::1", "4421"), place};

	others[2].transport = NVMF_TRTYPE_RDMA;
	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		assert_false(nvme_address_equal(&place, &others[i]));
}

static bool is_wildcard(const char *host)
{
	struct nvme_address address = parse(host, "4420");

	return nvme_address_is_wildcard(&address);
}

static void wildcards_are_known_in_any_spelling(void **state)
{
	assert_true(is_wildcard("0.0.0.0"));
	assert_true(is_wildcard("[0::0]"));
	assert_false(is_wildcard("::1"));
	assert_false(is_wildcard("0.0.0.1"));
}

static void a_bad_address_is_refused_by_naming_the_field(void **state)
{
	static const struct {
		struct api_address given;
		const char *reason;
	} cases[] = {
		{{"FC", NULL, "::1", "4420"}, "Invalid transport type 'FC'"},
		{{"TCP", NULL, "::1", ""}, "trsvcid"},
		{{"TCP", NULL, "::1", "0"}, "trsvcid"},
		{{"TCP", NULL, "::1", "65536"}, "trsvcid"},
		{{"TCP", NULL, "::1", "4294971716"}, "trsvcid"},
		{{"TCP", NULL, "::1", "+4420"}, "trsvcid"},
		{{"TCP", NULL, "::1", "4420 "}, "trsvcid"},
		{{"TCP", NULL, "", "4420"}, "not an IP address"},
		{{"TCP", NULL, "[]", "4420"}, "not an IP address"},
		{{"TCP", NULL, "[::1", "4420"}, "not an IP address"},
		{{"TCP", NULL, "localhost", "4420"}, "not an IP address"},
		{{"TCP", NULL, "192.0.2.256", "4420"}, "not an IP address"},
		{{"TCP", NULL, "192.0.2.1:4420", "4420"}, "not an IP address"},
		{{"TCP", NULL, "0000:0000:0000:0000:0000:0000:0000:0000:0000:0000:0000:0000:0001",
		  "1"},
		 "too long"},
		{{"TCP", "ipv4", "::1", "4420"}, "give IPv6"},
		{{"TCP", "IPv6", "192.0.2.1", "4420"}, "give IPv4"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct nvme_address address;
		struct error error;

		if (nvme_address_parse(&cases[i].given, &address, &error) != -EINVAL ||
		    !strstr(error.text, cases[i].reason))
			fail_msg("case %zu was not refused with \"%s\"", i, cases[i].reason);
	}
}

static void an_nqn_needs_a_date_and_a_domain(void **state)
{
	static const char *const good[] = {
		"nqn.2016-06.io.spdk:cnode1",
		"nqn.2014-08.org.nvmexpress.discovery",
		"nqn.2014-08.org.nvmexpress:uuid:11111111-2222-3333-4444-555555555555",
		"nqn.2026-01.org.example:d\xc3\xa9p\xc3\xb4t/1",
	};
	static const char *const bad[] = {
		"",
		"disk1",
		"iqn.2026-01.org.example:a",
		"NQN.2026-01.org.example:a",
		"nqn.26-01.org.example:a",
		"nqn.2026-1.org.example:a",
		"nqn.2026-01.",
		"nqn.2026-01.:a",
		"nqn.2026-01.org.example:a\n",
		"nqn.2026-01.org.example:\x7f",
	};
	struct error error;

	for (size_t i = 0; i < ARRAY_SIZE(good); i++)
		if (nvme_check_nqn(good[i], &error))
			fail_msg("%s", error.text);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		if (nvme_check_nqn(bad[i], &error) != -EINVAL)
			fail_msg("\"%s\" was not refused", bad[i]);
}

static void an_nqn_has_at_most_223_bytes(void **state)
{
	char nqn[225] = "nqn.2026-01.org.example:";
	struct error error;

	memset(nqn + strlen(nqn), 'a', 223 - strlen(nqn));
	assert_int_equal(nvme_check_nqn(nqn, &error), 0);
	nqn[223] = 'a';
	assert_int_equal(nvme_check_nqn(nqn, &error), -EINVAL);
	assert_non_null(strstr(error.text, "has 224 bytes"));
}

SUITE(addresses, NEEDS_NOTHING, cmocka_unit_test(each_place_has_one_spelling),
      cmocka_unit_test(host_port_and_transport_each_tell_places_apart),
      cmocka_unit_test(wildcards_are_known_in_any_spelling),
      cmocka_unit_test(a_bad_address_is_refused_by_naming_the_field),
      cmocka_unit_test(an_nqn_needs_a_date_and_a_domain),
      cmocka_unit_test(an_nqn_has_at_most_223_bytes))
