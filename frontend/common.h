/* What the frontends of both languages need. */
#ifndef HLOC_FRONTEND_COMMON_H
#define HLOC_FRONTEND_COMMON_H

#include "frontend/frontend.h"
#include "ir/analysis/collective.h"
#include "ir/ir.h"

/* The most ids that one attribute's groups of devices may hold. */
enum { MAX_GROUP_IDS = MAX_DEVICES };

static inline const char *location_text(Location location)
{
    return location.source->text + location.offset;
}

/* The arguments for "%.*s" that quote a token in a message. */
#define QUOTE(location) (int)((location).length < 200 ? (location).length : 200), location_text(location)

/* Stores the number written at `text` as element `index`: a decimal, `true`, `false`, `inf`, `nan` or `nan(0x1)`,
 * with a sign. A number that the type cannot hold is an error. Parts of complex numbers come one at a time. */
bool read_element(Location text, ElementType type, void *data, int64_t index, Diag *diag);

/* Appends a size to an array's sizes, within MAX_INPUT_RANK. */
bool push_dimension(Dims *dims, int64_t size, Location location, Diag *diag);
/* Checks MAX_ARRAY_BYTES. */
bool check_array_size(ElementType type, Dims dims, Location location, Diag *diag);
/* These report what the product leaves out, with what to do instead, and return false. */
bool refuse_dynamic_shape(Location what, Diag *diag);
bool refuse_element_type(Location name, Diag *diag);
bool refuse_host_transfer(Location op, Diag *diag);
bool refuse_nesting(Location tuple, Diag *diag);

/* The number of single-character edits between a token and a name, or a large number if either is long. */
int edit_distance(Location token, const char *name);

/* Fills an empty module from the HLO in `text`, whose source must live as long as the module. */
bool parse_hlo(Module *module, Location text, Diag *diag);

/* Fills an empty module from the StableHLO in `text`, whose source must live as long as the module. */
bool parse_stablehlo(Module *module, Location text, const ReadOptions *options, Diag *diag);

#endif
