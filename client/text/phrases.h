#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "client/text/palette.h"
#include "leakd/v1/leakd.pb.h"

// The pieces that reports, alerts and the status share. What they return is safe to print.
namespace leakd::client {

std::string amount(uint64_t bytes);         // "3.1 GiB"
std::string duration(double seconds);       // "2 h 10 min"
std::string rate(double bytes_per_second);  // "+3.1 GiB/h"
std::string grouped(uint64_t number);       // "40,000"
std::string percent(double share);          // "94%", and "<1%" rather than "0%"

// "1 job", "2 jobs". Give `plural` where adding an s is wrong.
std::string counted(uint64_t number, std::string_view singular, std::string_view plural = {});

std::string local_time(int64_t unix_seconds);  // "2027-01-05 14:02:11"

uint64_t total_bytes(const v1::Usage& usage);

std::string device_name(std::string_view device);  // a UUID is cut to "GPU-5f3a90c1"

// For a row: "heap", "gpu cuda:0", "pool".
std::string memory_tag(v1::Memory memory, std::string_view device);

// Likewise, by its cause where the memory alone does not say it: "threads", "copies", "faults".
std::string finding_tag(const v1::Finding& finding);
std::string cause_tag(v1::Cause::Kind kind);

// "limit reached in 2 h", or the limit's name where it is not one on memory.
std::string countdown(std::string_view limit, double seconds_left);

// For a sentence: "host memory", "GPU memory (cuda:0)", "pool memory (host)".
std::string memory_title(v1::Memory memory, std::string_view device);

// Whether it is counted apart from the host memory of Usage.
bool has_account(v1::Memory memory);

bool is_growth(v1::Verdict verdict);

std::string verdict_word(v1::Verdict verdict, const Palette& palette);

// "train.py (pid 4121, alice, Slurm job 88213)"
std::string process_title(const v1::Process& process, const Palette& palette);

// A process that grows, on one line: who, the verdict, how fast, how long it has, and where.
std::string suspect_summary(const v1::Suspect& suspect, const Palette& palette);

}  // namespace leakd::client
