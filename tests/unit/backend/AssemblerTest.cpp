#include "compiler/backend/Assembler.h"

#include <gmock/gmock.h>
#include <llvm/Support/FileUtilities.h>

#include <fstream>

using namespace attile;
using testing::ElementsAre;
using testing::HasSubstr;

namespace {

TEST(Assembler, ReadsEachFunctionsResources) {
  Program program;
  readAssemblerLog(R"(ptxas info    : 0 bytes gmem
ptxas info    : Compiling entry function 'merge' for 'sm_90a'
ptxas info    : Function properties for merge
    0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
ptxas info    : Used 32 registers, used 0 barriers
ptxas info    : Compiling entry function 'main' for 'sm_90a'
ptxas info    : Function properties for main
    16 bytes stack frame, 12 bytes spill stores, 24 bytes spill loads
ptxas info    : Used 168 registers, used 16 barriers, 16 bytes cumulative stack size
)",
                   program);
  EXPECT_THAT(program.resources,
              ElementsAre(Resources{"merge", 32}, Resources{"main", 168, 12, 24, 16}));
  EXPECT_EQ(program.setback, "");
}

TEST(Assembler, ReportsSetbacks) {
  Program program;
  readAssemblerLog(R"(ptxas info    : (C7510) Potential Performance Loss: serialized
ptxas info    : Function properties for main
    700 bytes stack frame, 700 bytes spill stores, 900 bytes spill loads
)",
                   program);
  EXPECT_EQ(program.setback, "(C7510) Potential Performance Loss: serialized\n"
                             "main spills 700 bytes for each thread");
}

TEST(Assembler, ForgivesSpillsBesideTheTensorCores) {
  Program program = {.ptx = ".entry summary() { ret; } .entry main() { wgmma.fence; }"};
  readAssemblerLog("Function properties for summary\n200 bytes spill stores\n"
                   "Function properties for main\n300 bytes spill stores\n",
                   program);
  EXPECT_EQ(program.setback, "main spills 300 bytes for each thread");
}

std::optional<Assembler> probeScript(const std::string &script) {
  llvm::SmallString<128> path;
  EXPECT_FALSE(llvm::sys::fs::createTemporaryFile("ptxas", "sh", path));
  const llvm::FileRemover remover(path);
  std::ofstream(path.c_str()) << "#!/bin/sh\n" << script;
  EXPECT_FALSE(llvm::sys::fs::setPermissions(path, llvm::sys::fs::owner_all));
  return probeAssembler(path);
}

TEST(Assembler, SkipsOldAndBrokenOnes) {
  EXPECT_EQ(probeScript("echo 'Cuda compilation tools, release 12.4, V12.4.131'").value().version,
            "12.4.131");
  EXPECT_FALSE(probeScript("echo 'Cuda compilation tools, release 11.8, V11.8.89'"));
  EXPECT_FALSE(probeScript("echo hello"));
  EXPECT_FALSE(probeScript("exit 1"));
}

TEST(Assembler, AssemblesOrSaysWhyNot) {
  if (!findAssembler())
    GTEST_SKIP() << "there is no ptxas";
  const std::string header = ".version 8.0\n.target sm_90a\n.address_size 64\n";
  Program program{.arch = "sm_90a", .ptx = header + ".visible .entry nothing() { ret; }"};
  EXPECT_EQ(toString(assemble(program)), "");
  EXPECT_THAT(program.cubin, testing::StartsWith("\177ELF"));
  EXPECT_THAT(program.resources, ElementsAre(testing::Field(&Resources::function, "nothing")));

  program.ptx = header + ".visible .entry wrong() { frobnicate; }";
  EXPECT_THAT(toString(assemble(program)), HasSubstr("frobnicate"));
}

TEST(Assembler, SassNeedsACubin) {
  EXPECT_THAT(toString(disassemble(Program()).takeError()), HasSubstr("SASS needs ptxas"));
}

} // namespace
