#pragma once

#include <optional>

#include "common/seconds.h"
#include "daemon/diagnose/growth_fit.h"
#include "daemon/diagnose/history.h"

namespace leakd {

// Cuts the last `span` into equal parts and fits a line to their lowest samples, if each is well above the one before.
// A jump lifts one part, a spike none, and a plateau stops the last from rising.
//
// Eight rising troughs are evidence. Four are too only where they are the troughs of a sawtooth and lie on a straight
// line that gains twice as much, which saves waiting for eight epochs; or where they climb in jumps to twice the
// memory.
std::optional<GrowthFit> fit_rising_troughs(const History& history, Seconds now, Seconds span, double least_gain);

// The same with any four rising troughs: a hint, for spans too short to cut into eight.
std::optional<GrowthFit> fit_early_rise(const History& history, Seconds now, Seconds span, double least_gain);

}  // namespace leakd
