#ifndef HLOC_API_VERSION_H
#define HLOC_API_VERSION_H

#define HLOC_VERSION "0.1.0"

#endif
