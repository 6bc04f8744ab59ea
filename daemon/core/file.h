/* Small files that must survive a power cut. These block, and return 0 or a negative errno. */
#pragma once

/* A file is written under its path and this, and then renamed. */
#define FILE_DRAFT_SUFFIX ".new"

/* Puts on disk the folder that has `path`, and so its name. */
int file_sync_folder_of(const char *path);
/* With a newline, and mode 600. After a failure it has the old text or the new, whole. */
int file_replace(const char *path, const char *text);
