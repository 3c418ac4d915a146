/* Folders that XLA wrote with --xla_dump_to, or JAX with JAX_DUMP_IR_TO. */
#ifndef HLOC_TOOLS_DUMP_FOLDER_H
#define HLOC_TOOLS_DUMP_FOLDER_H

#include "tools/flags.h"

bool is_folder(const char *path);
const char *path_in_folder(const char *folder, const char *name, Arena *arena);
/* The names in a folder, sorted, without those that start with a dot. */
bool list_folder(const char *path, Words *names, Arena *arena, Diag *diag);
/* A line for each module of a dump: its number, its name, and the size and name of the text that the tools take. */
bool describe_dump_folder(const char *path, Writer *text, Diag *diag);
/* Replaces each folder among the modules by the texts in it that --module allows. If only one may be left, several are
 * an error that lists them. */
bool expand_dump_folders(Flags *flags, bool takes_one, Diag *diag);

#endif
