/* What hloc and hlorun share: starting, reporting, and compiling as the flags say. */
#ifndef HLOC_TOOLS_TOOL_H
#define HLOC_TOOLS_TOOL_H

#include "api/compile.h"
#include "ir/ir.h"
#include "passes/pass.h"
#include "support/os/file.h"
#include "tools/flags.h"
#include "tools/tensors/values.h"

typedef struct {
    const char *name; /* "hloc compile" */
    const char *arguments, *summary;
    Command command;
    /* Whether the flags make sense together. A failure is bad usage. */
    bool (*check)(const Flags *flags, Diag *diag);
    bool (*run)(const Flags *flags, Diag *diag);
} Tool;

/* Turns a closed pipe and a file-size limit into errors, where they would be signals. Starts tools/interrupt.h. */
void tool_start(void);
/* Parses the words after the tool's name, runs it, and returns the exit status. */
int tool_main(const Tool *tool, int count, char **words);
/* Reports what is left, with any failure to write standard output, and returns the exit status. */
int tool_finish(int status, Diag *diag);
/* Prints the remarks and the error, and leaves the Diag ready. */
void tool_report(Diag *diag);
void tool_print_version(void);

/* Parses and verifies a file that is not a cubin, or returns NULL. The inputs, if any, fix its symbolic sizes. */
Module *tool_load(const Flags *flags, const InputFile *file, const Inputs *inputs, Diag *diag);
/* `gpu` serves unless the flags give another architecture. */
CompileOptions tool_options(const Flags *flags, Gpu gpu);

/* The stages of api/compile.h, each leaving its files in --dump-to's folder. */
bool tool_optimize(const Flags *flags, Module *module, const char *passes, CompileOptions options, Diag *diag);
void tool_tune(const Flags *flags, Module *module, CompileOptions *options);
bool tool_generate(const Flags *flags, const Module *module, CompileOptions options, Plan *plan, const char **source,
                   Diag *diag);
bool tool_assemble(const Flags *flags, Plan *plan, const char *source, Diag *diag);
/* The PTX of every image. */
void print_ptx(const Plan *plan, Writer *writer);

/* hloc graph: a module as a picture. */
bool graph_check(const Flags *flags, Diag *diag);
/* Runs the passes that the flags ask for, and writes the file's contents in the format that its name tells. */
bool graph_module(const Flags *flags, Module *module, const CompileOptions *options, Writer *file, Diag *diag);

/* Writes a regression test, and leaves a summary as notes. A module that does not fail is an error. */
bool reduce_module(const Flags *flags, Module *module, Writer *test, Diag *diag);

/* hloc inspect: describes a cubin, or lists the modules of a dump folder. */
bool inspect(const Flags *flags, Diag *diag);

#endif
