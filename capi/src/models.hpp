#pragma once

#include "boundary.hpp"

#include <convoy/net/network.hpp>

struct convoy_model {
    convoy::Network network;
};
