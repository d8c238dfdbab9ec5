#pragma once

#include <cstddef>
#include <cstdint>

#include "core/shared_library.hpp"

// The part of LLVM's C API that Kiln uses, which is the same from version 16 to 20. Declaring it
// here lets one build use whichever is installed, with no headers. Every handle is a `void*`.
extern "C" {
void LLVMGetVersion(unsigned* major, unsigned* minor, unsigned* patch);
void LLVMInitializeX86TargetInfo();
void LLVMInitializeX86Target();
void LLVMInitializeX86TargetMC();
void LLVMInitializeX86AsmPrinter();
void LLVMInitializeX86AsmParser();
char* LLVMGetHostCPUName();
char* LLVMGetHostCPUFeatures();
void LLVMDisposeMessage(char* message);
char* LLVMGetErrorMessage(void* error);
void LLVMDisposeErrorMessage(char* message);

void* LLVMContextCreate();
void LLVMContextDispose(void* context);
void* LLVMCreateMemoryBufferWithMemoryRangeCopy(const char* data, std::size_t size,
                                                const char* name);
const char* LLVMGetBufferStart(void* buffer);
std::size_t LLVMGetBufferSize(void* buffer);
void LLVMDisposeMemoryBuffer(void* buffer);
int LLVMParseIRInContext(void* context, void* buffer, void** module, char** message);
void LLVMSetTarget(void* module, const char* triple);
void LLVMSetModuleDataLayout(void* module, void* layout);

int LLVMGetTargetFromTriple(const char* triple, void** target, char** message);
void* LLVMCreateTargetMachine(void* target, const char* triple, const char* cpu,
                              const char* features, int level, int relocation, int code_model);
void LLVMDisposeTargetMachine(void* machine);
void* LLVMCreateTargetDataLayout(void* machine);
void LLVMDisposeTargetData(void* layout);
int LLVMTargetMachineEmitToMemoryBuffer(void* machine, void* module, int file_type, char** message,
                                        void** buffer);

void* LLVMCreatePassBuilderOptions();
void LLVMPassBuilderOptionsSetLoopVectorization(void* options, int enable);
void LLVMPassBuilderOptionsSetLoopInterleaving(void* options, int enable);
void LLVMPassBuilderOptionsSetLoopUnrolling(void* options, int enable);
void LLVMDisposePassBuilderOptions(void* options);
void* LLVMRunPasses(void* module, const char* passes, void* machine, void* options);

void* LLVMOrcCreateLLJITBuilder();
void LLVMOrcLLJITBuilderSetObjectLinkingLayerCreator(void* builder,
                                                     void* (*create)(void* context, void* session,
                                                                     const char* triple),
                                                     void* context);
void* LLVMOrcCreateRTDyldObjectLinkingLayerWithMCJITMemoryManagerLikeCallbacks(
    void* session, void* context, void* (*begin_object)(void*), void (*end_session)(void*),
    std::uint8_t* (*allocate_code)(void*, std::uintptr_t bytes, unsigned alignment, unsigned id,
                                   const char* name),
    std::uint8_t* (*allocate_data)(void*, std::uintptr_t bytes, unsigned alignment, unsigned id,
                                   const char* name, int is_read_only),
    int (*finalize)(void*, char** message), void (*end_object)(void*));
void* LLVMOrcCreateLLJIT(void** jit, void* builder);
void* LLVMOrcLLJITGetMainJITDylib(void* jit);
void* LLVMOrcCreateDynamicLibrarySearchGeneratorForPath(void** generator, const char* path,
                                                        char prefix, void* filter,
                                                        void* filter_context);
void LLVMOrcJITDylibAddGenerator(void* dylib, void* generator);
void* LLVMOrcLLJITAddObjectFile(void* jit, void* dylib, void* buffer);
void* LLVMOrcLLJITLookup(void* jit, std::uint64_t* address, const char* name);
}

namespace kiln::cpu {

struct LlvmApi {
  SharedLibrary library{{"libLLVM.so.20.1", "libLLVM.so.19.1", "libLLVM.so.18.1", "libLLVM-18.so.1",
                         "libLLVM-17.so.1", "libLLVM-16.so.1"},
                        "install LLVM 16 to 20 (Debian and Ubuntu: apt install libllvm16)"};
  KILN_IMPORT(LLVMGetVersion);
  KILN_IMPORT(LLVMInitializeX86TargetInfo);
  KILN_IMPORT(LLVMInitializeX86Target);
  KILN_IMPORT(LLVMInitializeX86TargetMC);
  KILN_IMPORT(LLVMInitializeX86AsmPrinter);
  KILN_IMPORT(LLVMInitializeX86AsmParser);
  KILN_IMPORT(LLVMGetHostCPUName);
  KILN_IMPORT(LLVMGetHostCPUFeatures);
  KILN_IMPORT(LLVMDisposeMessage);
  KILN_IMPORT(LLVMGetErrorMessage);
  KILN_IMPORT(LLVMDisposeErrorMessage);
  KILN_IMPORT(LLVMContextCreate);
  KILN_IMPORT(LLVMContextDispose);
  KILN_IMPORT(LLVMCreateMemoryBufferWithMemoryRangeCopy);
  KILN_IMPORT(LLVMGetBufferStart);
  KILN_IMPORT(LLVMGetBufferSize);
  KILN_IMPORT(LLVMDisposeMemoryBuffer);
  KILN_IMPORT(LLVMParseIRInContext);
  KILN_IMPORT(LLVMSetTarget);
  KILN_IMPORT(LLVMSetModuleDataLayout);
  KILN_IMPORT(LLVMGetTargetFromTriple);
  KILN_IMPORT(LLVMCreateTargetMachine);
  KILN_IMPORT(LLVMDisposeTargetMachine);
  KILN_IMPORT(LLVMCreateTargetDataLayout);
  KILN_IMPORT(LLVMDisposeTargetData);
  KILN_IMPORT(LLVMTargetMachineEmitToMemoryBuffer);
  KILN_IMPORT(LLVMCreatePassBuilderOptions);
  KILN_IMPORT(LLVMPassBuilderOptionsSetLoopVectorization);
  KILN_IMPORT(LLVMPassBuilderOptionsSetLoopInterleaving);
  KILN_IMPORT(LLVMPassBuilderOptionsSetLoopUnrolling);
  KILN_IMPORT(LLVMDisposePassBuilderOptions);
  KILN_IMPORT(LLVMRunPasses);
  KILN_IMPORT(LLVMOrcCreateLLJITBuilder);
  KILN_IMPORT(LLVMOrcLLJITBuilderSetObjectLinkingLayerCreator);
  KILN_IMPORT(LLVMOrcCreateRTDyldObjectLinkingLayerWithMCJITMemoryManagerLikeCallbacks);
  KILN_IMPORT(LLVMOrcCreateLLJIT);
  KILN_IMPORT(LLVMOrcLLJITGetMainJITDylib);
  KILN_IMPORT(LLVMOrcCreateDynamicLibrarySearchGeneratorForPath);
  KILN_IMPORT(LLVMOrcJITDylibAddGenerator);
  KILN_IMPORT(LLVMOrcLLJITAddObjectFile);
  KILN_IMPORT(LLVMOrcLLJITLookup);
};

}  // namespace kiln::cpu
