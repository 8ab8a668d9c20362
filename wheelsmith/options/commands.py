"""Every option of every command. Each is a flag, a keyword of the Python function and a configuration key."""

from collections.abc import Callable

from wheelsmith.options.kinds import Flag, Label, Location, Locations, Number, Options, Text, Texts
from wheelsmith.results import Progress

GENERAL, OUTPUT, IDENTITY, METADATA = ("General", "Output", "Name, version and tags", "Requirements and metadata")
STACK, LIBRARIES, PLATFORM, FILES, RULES = "GPU stack", "Libraries", "Platform tag", "Files", "Rules"

# The stacks that are chosen by the option of their name.
STACK_OPTIONS = ("cuda", "rocm", "xpu")


class CommonOptions(Options):
    jobs: Number = Number("Threads. Default: the CPUs this process may use.", "N", group=GENERAL, flags="-j")
    config: Location = Location("Read defaults from this file, not from pyproject.toml.", "FILE", group=GENERAL)
    progress: Callable[[Progress], object] | None = None


class WriteOptions(CommonOptions):
    version: Text = Text("Set the version.", "V", group=IDENTITY)
    local: Label = Label("Set the local label, as in 1.0+cu130.", "LABEL", group=IDENTITY)
    strip_local: Flag = Flag("Remove the local label.", group=IDENTITY)
    nightly_of: Location = Location("Take this wheel's .devN and +local.", "WHEEL", group=IDENTITY)
    version_file: Texts = Texts("Also replace the old version in these members.", "GLOB", group=IDENTITY)
    name: Text = Text("Rename the project.", "NAME", group=IDENTITY)
    python_tag: Text = Text("Replace the Python tags; +TAG adds, -TAG removes.", "TAGS", group=IDENTITY)
    abi_tag: Text = Text("Replace the ABI tags; +TAG adds, -TAG removes.", "TAGS", group=IDENTITY)
    build: Label = Label("Set the build tag; - removes it.", "TAG", group=IDENTITY)

    pin: Locations = Locations("Require exactly this wheel's version.", "WHEEL", group=METADATA)
    requires: Texts = Texts("Add or replace a requirement.", "REQ", group=METADATA)
    drop_requires: Texts = Texts("Remove the requirements on these projects.", "GLOB", group=METADATA)
    set_field: Texts = Texts("Set a METADATA field, or add one that may repeat.", "NAME=VALUE", group=METADATA)
    drop_field: Texts = Texts("Remove a METADATA field, or some of its values.", "NAME[=GLOB]", group=METADATA)

    wheel_dir: Location = Location("Where to write. Default: wheelhouse.", "DIR", group=OUTPUT, flags="-w")
    dry_run: Flag = Flag("Show the plan, and write nothing.", group=OUTPUT)
    remove_input: Flag = Flag("Delete the inputs once all outputs are in place.", group=OUTPUT)
    zip_compression_level: Number = Number(
        "For newly compressed data.", "0-9", group=OUTPUT, flags="-z", env="AUDITWHEEL_ZIP_COMPRESSION_LEVEL"
    )
    no_verify: Flag = Flag("Trust RECORD and the tag given.", group=OUTPUT)
    metadata_file: Flag = Flag("Also write the PEP 658 .metadata file.", group=OUTPUT)


class RetagOptions(WriteOptions):
    platform_tag: Text = Text(
        "Replace the platform tags; +TAG adds, -TAG removes, auto finds the most portable true one.",
        "TAGS",
        group=IDENTITY,
    )
    disable_isa_ext_check: Flag = Flag("Allow binaries that need x86-64-v2 or later.", group=IDENTITY)


class EditOptions(WriteOptions):
    add: Texts = Texts("Add or replace a file or a folder.", "SRC=DEST", group=FILES)
    remove: Texts = Texts("Remove members.", "GLOB", group=FILES)
    set_rpath: Texts = Texts("Set DT_RPATH; nothing after = removes it.", "GLOB=PATHS", group=FILES)
    replace_needed: Texts = Texts("Rename a needed library in every ELF file.", "OLD=NEW", group=FILES)
    clear_execstack: Texts = Texts("Mark the stack as not executable.", "GLOB", group=FILES)


class SupplyOptions(CommonOptions):
    """What supplies the libraries that a wheel does not hold."""

    cuda: Label = Label("CUDA version: 13.0, 13, cu130 or auto.", "V", group=STACK)
    rocm: Label = Label("ROCm version: 7.0, 7, rocm7.0 or auto.", "V", group=STACK)
    xpu: Flag = Flag("Use Intel's oneAPI libraries.", group=STACK)
    stack: Locations = Locations("Add to or override the stack data.", "FILE", group=STACK)
    mode: Text = Text(
        "The stack's libraries are copied in (copy, the default), come from the vendor's wheels (link), "
        "or are on the user's machine (system).",
        "MODE",
        group=STACK,
    )
    provided_by: Texts = Texts("Another distribution supplies its libraries.", "WHEEL|NAME", group=LIBRARIES)
    exclude: Texts = Texts("Leave these libraries out.", "GLOB", group=LIBRARIES)


class BundleOptions(SupplyOptions, WriteOptions):
    fetch: Flag = Flag("Let pip download the vendor's wheels, and copy from them.", group=STACK)
    gfx: Texts = Texts("ROCm kernel data to keep, such as gfx90a,gfx942.", "LIST", group=STACK)

    sources: Locations = Locations("Take libraries from here first.", "DIR|WHEEL", group=LIBRARIES, flags="--from")
    include: Texts = Texts("Add a library that is loaded by dlopen.", "GLOB|PATH", group=LIBRARIES)
    keep_name: Texts = Texts("Copy these without the hash suffix.", "GLOB", group=LIBRARIES)
    into: Text = Text("Folder in the wheel for the copies. Default: NAME.libs.", "DIR", group=LIBRARIES)
    lib_sdir: Text = Text("Suffix of that default folder.", "SUFFIX", group=LIBRARIES, flags="-L")
    sysroot: Location = Location("Search this root, for another architecture or libc.", "DIR", group=LIBRARIES)
    ldpaths: Text = Text("Folders that replace the loader's default ones.", "A:B", group=LIBRARIES)
    clear_execstack: Texts = Texts("Mark these files' stack as not executable.", "GLOB", group=LIBRARIES)
    strip: Flag = Flag("Drop the binaries' debug sections and symbol tables.", group=LIBRARIES)

    plat: Text = Text("The tag to meet. Default: auto.", "TAG", group=PLATFORM, env="AUDITWHEEL_PLAT")
    only_plat: Flag = Flag("Do not add a more portable tag.", group=PLATFORM)
    no_update_tags: Flag = Flag("Leave the platform tags as they are.", group=PLATFORM)
    disable_isa_ext_check: Flag = Flag("Allow binaries that need x86-64-v2 or later.", group=PLATFORM)
    allow_pure_python_wheel: Flag = Flag("Pass a wheel with no binaries through.", group=PLATFORM)


class InspectOptions(SupplyOptions):
    disable_isa_ext_check: Flag = Flag("Allow binaries that need x86-64-v2 or later.", group=PLATFORM)


class CheckOptions(SupplyOptions):
    ignore: Texts = Texts("Drop the findings with this code.", "CODE", group=RULES)
    strict: Flag = Flag("Fail on warnings too.", group=RULES)
    max_size: Label = Label("Fail above this size, such as 400MiB.", "SIZE", group=RULES)
    pypi: Flag = Flag("Add PyPI's upload rules.", group=RULES)
    require_symbol: Texts = Texts("These libraries must define a matching symbol.", "GLOB=SYMBOL", group=RULES)
    forbid_symbol: Texts = Texts("These libraries must define no matching symbol.", "GLOB=SYMBOL", group=RULES)
    require_gpu: Texts = Texts("GPU targets that must be present, such as sm_90a,gfx942.", "LIST", group=RULES)
    disable_isa_ext_check: Flag = Flag("Allow binaries that need x86-64-v2 or later.", group=RULES)


class DiffOptions(CommonOptions):
    pass


COMMANDS: dict[str, type[CommonOptions]] = {
    "bundle": BundleOptions,
    "retag": RetagOptions,
    "edit": EditOptions,
    "inspect": InspectOptions,
    "check": CheckOptions,
    "diff": DiffOptions,
}
