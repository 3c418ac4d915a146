/* The custom calls that stand for cuDNN, named as in XLA's dumps. Their window, labels and groups describe the forward
 * convolution y = x * w. Padding is the same on both sides, and all three arrays have their channels second or last. */
#ifndef HLOC_PASSES_CUDNN_CALLS_H
#define HLOC_PASSES_CUDNN_CALLS_H

#define CUDNN_FORWARD_TARGET "__cudnn$convForward"                /* (x, w) -> y */
#define CUDNN_INPUT_GRADIENT_TARGET "__cudnn$convBackwardInput"   /* (dy, w) -> dx */
#define CUDNN_FILTER_GRADIENT_TARGET "__cudnn$convBackwardFilter" /* (x, dy) -> dw */

#endif
