#include "core/suggest.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { LONGEST_WORD = 255, MOST_EDITS = 4 };

static bool same_letter(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, replacements and swaps of neighbours, ignoring case. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	size_t rows[3][LONGEST_WORD + 1] = {0};

	for (size_t j = 0; j <= b_length; j++)
		rows[0][j] = j;
	for (size_t i = 1; i <= a_length; i++) {
		size_t *row = rows[i % 3];
		const size_t *above = rows[(i + 2) % 3];
		const size_t *two_above = rows[(i + 1) % 3];

		row[0] = i;
		for (size_t j = 1; j <= b_length; j++) {
			size_t replace = above[j - 1] + !same_letter(a[i - 1], b[j - 1]);

			row[j] = MIN(replace, MIN(above[j], row[j - 1]) + 1);
			if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
			    same_letter(a[i - 2], b[j - 1]))
				row[j] = MIN(row[j], two_above[j - 2] + 1);
		}
	}
	return rows[a_length % 3][b_length];
}

void suggestion_offer(struct suggestion *suggestion, const char *candidate)
{
	size_t typed_length = strlen(suggestion->typed);
	size_t length = strlen(candidate);
	size_t tolerated = MIN(typed_length / 3 + 1, (size_t)MOST_EDITS);

	if (MAX(typed_length, length) > LONGEST_WORD ||
	    MAX(typed_length, length) - MIN(typed_length, length) > tolerated)
		return;

	size_t distance = edit_distance(suggestion->typed, typed_length, candidate, length);
	if (distance <= tolerated && (!suggestion->nearest || distance < suggestion->distance)) {
		suggestion->nearest = candidate;
		suggestion->distance = distance;
	}
}

const char *suggestion_hint(struct suggestion *suggestion)
{
	if (!suggestion->nearest)
		return "";
	snprintf(suggestion->hint, sizeof(suggestion->hint), " (did you mean \"%s\"?)",
		 suggestion->nearest);
	return suggestion->hint;
}
