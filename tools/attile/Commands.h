// The subcommands of `attile`. Each adds itself to the parser, with a callback that does its work.
// A callback throws `CLI::ParseError` for a bad command line and `attile::Error` for any other
// fault.
#pragma once

#include <CLI/CLI.hpp>

namespace attile::cli {

void addRunCommand(CLI::App &app);
void addIrCommand(CLI::App &app);
void addExplainCommand(CLI::App &app);
void addBenchCommand(CLI::App &app);
void addTuneCommand(CLI::App &app);
void addCacheCommand(CLI::App &app);
void addDoctorCommand(CLI::App &app);

} // namespace attile::cli
