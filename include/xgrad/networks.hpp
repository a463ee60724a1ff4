// The ops that neural networks are made of.
#pragma once
#include "xgrad/channel_dropout.hpp"
#include "xgrad/conv.hpp"
#include "xgrad/losses.hpp"
#include "xgrad/normalization.hpp"
#include "xgrad/pooling.hpp"
#include "xgrad/sequences.hpp"
