"""Every option of every command. The flag, its help, the configuration key and the checks all come from its field."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wheelsmith.options.kinds import LABEL, NAMED_PATH, NUMBER, PATH, PATHS, SECONDS, SWITCH, TEXT, TEXTS, option

# The headings of `--help`, in its order.
GROUPS = (
    "Environment", "GPU stack", "Libraries", "Platform tag", "Size", "Files", "Rules", "Name, version and tags",
    "Requirements and metadata", "Output", "General",
)  # fmt: skip
ENVIRONMENT, STACK, LIBRARIES, PLATFORM, SIZE, FILES, RULES, IDENTITY, METADATA, OUTPUT, GENERAL = GROUPS
# The stacks that are chosen by the option of their name.
STACK_OPTIONS = ("cuda", "rocm", "xpu")


@dataclass(frozen=True, init=False, eq=False, repr=False)
class CommonOptions:
    """The options of all commands."""

    jobs: int | None = option(NUMBER, GENERAL, "Threads. Default: the CPUs this process may use.", "N", short="-j")
    config: Path | None = option(PATH, GENERAL, "Read defaults from this file, not from pyproject.toml.", "FILE")

    def __init__(self, **values: Any) -> None:
        """One for all the classes: generating theirs would add 5 ms to every start."""
        vars(self).update(values)


@dataclass(frozen=True, init=False, eq=False, repr=False)
class WriteOptions(CommonOptions):
    """The options of the commands that write wheels."""

    version: str | None = option(TEXT, IDENTITY, "Set the version.", "V")
    local: str | None = option(LABEL, IDENTITY, "Set the local label, as in 1.0+cu130.", "LABEL")
    strip_local: bool = option(SWITCH, IDENTITY, "Remove the local label, also from pins that have it.")
    bump: str | None = option(TEXT, IDENTITY, "Go to the next major, minor or patch version.", "PART")
    dev: str | None = option(LABEL, IDENTITY, "Make it the dev release of this number, or of today's date.", "N|today")
    nightly_of: str | None = option(
        TEXT, IDENTITY, "Take the .devN and +local of a wheel, an installed NAME, or NAME==V.", "WHEEL|NAME"
    )
    version_file: tuple[str, ...] = option(TEXTS, IDENTITY, "Also replace the old version in these members.", "GLOB")
    name: str | None = option(TEXT, IDENTITY, "Rename the project.", "NAME")
    python_tag: str | None = option(TEXT, IDENTITY, "Replace the Python tags; +TAG adds, -TAG removes.", "TAGS")
    abi_tag: str | None = option(TEXT, IDENTITY, "Replace the ABI tags; +TAG adds, -TAG removes.", "TAGS")
    build: str | None = option(LABEL, IDENTITY, "Set the build tag; - removes it.", "TAG")

    pin: tuple[str, ...] = option(
        TEXTS, METADATA, "Require exactly the version of a wheel, an installed NAME, or NAME==V.", "WHEEL|NAME"
    )
    requires: tuple[str, ...] = option(TEXTS, METADATA, "Add or replace a requirement.", "REQ")
    drop_requires: tuple[str, ...] = option(TEXTS, METADATA, "Remove the requirements on these projects.", "GLOB")
    set_field: tuple[str, ...] = option(TEXTS, METADATA, "Set a field, or add one that may repeat.", "NAME=VALUE")
    drop_field: tuple[str, ...] = option(TEXTS, METADATA, "Remove a field, or some of its values.", "NAME[=GLOB]")

    wheel_dir: Path | None = option(PATH, OUTPUT, "Where to write. Default: wheelhouse.", "DIR", short="-w")
    dry_run: bool = option(SWITCH, OUTPUT, "Show what would be done, and write nothing.")
    remove_input: bool = option(SWITCH, OUTPUT, "Delete the inputs once all outputs are in place.")
    zip_compression_level: int | None = option(
        NUMBER, OUTPUT, "Level for new data.", "0-9", short="-z", variable="AUDITWHEEL_ZIP_COMPRESSION_LEVEL"
    )
    no_verify: bool = option(SWITCH, OUTPUT, "Trust RECORD and the tag given.")
    metadata_file: bool = option(SWITCH, OUTPUT, "Also write the PEP 658 .metadata file.")

    @property
    def reads_binaries(self) -> bool:
        """Whether some step will ask for the facts of all binaries, which the first pass then reads on its way."""
        return False


@dataclass(frozen=True, init=False, eq=False, repr=False)
class VerdictOptions(CommonOptions):
    """The options of the commands that judge platform tags."""

    disable_isa_ext_check: bool = option(SWITCH, PLATFORM, "Allow binaries that need x86-64-v2 or later.")


@dataclass(frozen=True, init=False, eq=False, repr=False)
class SupplierOptions(VerdictOptions):
    """The options that say who supplies the libraries that a wheel does not hold. `inspect` has only these."""

    cuda: str | None = option(LABEL, STACK, "CUDA version: 13.0, 13, cu130 or auto.", "V")
    rocm: str | None = option(LABEL, STACK, "ROCm version: 7.0, 7, rocm7.0 or auto.", "V")
    xpu: bool = option(SWITCH, STACK, "Use Intel's oneAPI libraries.")
    stack: tuple[Path, ...] = option(PATHS, STACK, "Add to or override the stack data.", "FILE")
    mode: str | None = option(
        TEXT,
        STACK,
        "The stack's libraries are copied in (copy), come from the vendor's wheels (link), or are on the user's "
        "machine (system). Default: copy, but for those that torch brings.",
        "MODE",
    )
    provided_by: tuple[str, ...] = option(TEXTS, LIBRARIES, "This distribution supplies its libraries.", "WHEEL|NAME")
    exclude: tuple[str, ...] = option(
        TEXTS, LIBRARIES, "Leave these libraries out, by name or by path.", "GLOB", short="-e", alias="--no-dll"
    )


@dataclass(frozen=True, init=False, eq=False, repr=False)
class BindingOptions(SupplierOptions):
    """The options of the commands that bind symbols."""

    allow_undefined: tuple[str, ...] = option(
        TEXTS, LIBRARIES, "Whatever loads the wheel defines these symbols.", "GLOB"
    )


@dataclass(frozen=True, init=False, eq=False, repr=False)
class RetagOptions(VerdictOptions, WriteOptions):
    """The options of `retag`."""

    platform_tag: str | None = option(
        TEXT, IDENTITY, "Replace the platform tags; +TAG adds, -TAG removes, auto finds the most portable.", "TAGS"
    )

    @property
    def reads_binaries(self) -> bool:
        adds_tags = self.platform_tag is not None and not self.platform_tag.startswith("-")
        return self.platform_tag == "auto" or (adds_tags and not self.no_verify)


@dataclass(frozen=True, init=False, eq=False, repr=False)
class EditOptions(WriteOptions):
    """The options of `edit`."""

    add: tuple[str, ...] = option(TEXTS, FILES, "Add or replace a file or a folder.", "SRC=DEST")
    remove: tuple[str, ...] = option(TEXTS, FILES, "Remove members.", "GLOB")
    set_rpath: tuple[str, ...] = option(TEXTS, FILES, "Set DT_RPATH; nothing after = removes it.", "GLOB=PATHS")
    replace_needed: tuple[str, ...] = option(TEXTS, FILES, "Rename a needed library in every binary.", "OLD=NEW")
    clear_execstack: tuple[str, ...] = option(TEXTS, FILES, "Mark these files' stack as not executable.", "GLOB")

    @property
    def reads_binaries(self) -> bool:
        return bool(self.set_rpath or self.replace_needed or self.clear_execstack)


@dataclass(frozen=True, init=False, eq=False, repr=False)
class SizeOptions(WriteOptions):
    """The options that make wheels smaller, of `shrink` and `bundle`."""

    gpu: tuple[str, ...] = option(
        TEXTS, SIZE, "Keep only the GPU code for these devices: sm_87,sm_90 or gfx942.", "LIST"
    )
    drop_ptx: bool = option(SWITCH, SIZE, "Drop PTX where machine code serves. Newer GPUs then no longer work.")
    recompress_gpu: bool = option(SWITCH, SIZE, "Compress all CUDA code with zstd, which needs driver R550.")
    strip: bool = option(SWITCH, SIZE, "Drop the binaries' debug sections and symbol tables.")
    debug_dir: Path | None = option(NAMED_PATH, SIZE, "Strip, and keep the debug information here for gdb.", "DIR")
    repack: bool = option(SWITCH, SIZE, "Deflate every member again, more strongly. It takes long.")
    split: str | None = option(TEXT, SIZE, "Move the libraries into wheels of the projects NAME, NAME-2...", "NAME")
    max_size: str | None = option(LABEL, SIZE, "No output may be larger than this, such as 100MiB.", "SIZE")

    @property
    def reads_binaries(self) -> bool:
        return True


@dataclass(frozen=True, init=False, eq=False, repr=False)
class ShrinkOptions(SizeOptions):
    """The options of `shrink`."""

    stack: tuple[Path, ...] = option(PATHS, STACK, "Add to or override the stack data.", "FILE")


@dataclass(frozen=True, init=False, eq=False, repr=False)
class BundleOptions(BindingOptions, SizeOptions):
    """The options of `bundle`."""

    fetch: bool = option(SWITCH, STACK, "Let pip download the vendor's wheels, and copy from them.")
    gfx: tuple[str, ...] = option(TEXTS, STACK, "ROCm kernel data to keep, such as gfx90a,gfx942.", "LIST")

    sources: tuple[Path, ...] = option(PATHS, LIBRARIES, "Take libraries from here first.", "DIR|WHEEL", key="from")
    include: tuple[str, ...] = option(
        TEXTS, LIBRARIES, "Add a library that is loaded by dlopen.", "GLOB|PATH", alias="--add-dll"
    )
    keep_name: tuple[str, ...] = option(
        TEXTS, LIBRARIES, "Copy these without the hash suffix.", "GLOB", alias="--no-mangle"
    )
    no_mangle_all: bool = option(SWITCH, LIBRARIES, "Copy all libraries without the hash suffix.")
    keep_rpath: tuple[str, ...] = option(TEXTS, LIBRARIES, "Keep these absolute search path entries.", "GLOB")
    no_sanitize_rpaths: bool = option(SWITCH, LIBRARIES, "Keep all absolute search path entries.")
    into: str | None = option(TEXT, LIBRARIES, "Folder in the wheel for the copies. Default: NAME.libs.", "DIR")
    lib_sdir: str | None = option(TEXT, LIBRARIES, "Suffix of the default folder for copies.", "SUFFIX", short="-L")
    sysroot: Path | None = option(PATH, LIBRARIES, "Search this root, for another architecture or libc.", "DIR")
    ldpaths: str | None = option(TEXT, LIBRARIES, "Folders that replace the loader's default ones.", "A:B")
    add_path: tuple[str, ...] = option(TEXTS, LIBRARIES, "Folders to search before the loader's.", "A;B")
    namespace_pkg: tuple[str, ...] = option(TEXTS, LIBRARIES, "Add no code to these packages, for Windows.", "LIST")
    ignore_missing_dependencies: bool = option(SWITCH, LIBRARIES, "Only warn of a library that is not found.")
    clear_execstack: tuple[str, ...] = option(TEXTS, LIBRARIES, "Mark these files' stack as not executable.", "GLOB")

    plat: tuple[str, ...] = option(
        TEXTS, PLATFORM, "The tag to meet; one for each platform. Default: auto.", "TAG", variable="AUDITWHEEL_PLAT"
    )
    require_archs: tuple[str, ...] = option(TEXTS, PLATFORM, "The processors that a macOS wheel must be for.", "LIST")
    only_plat: bool = option(SWITCH, PLATFORM, "Use only the tag of --plat, and add no more portable one.")
    no_update_tags: bool = option(SWITCH, PLATFORM, "Leave the platform tags as they are.")
    allow_pure_python_wheel: bool = option(SWITCH, PLATFORM, "Pass a wheel with no binaries through.")


@dataclass(frozen=True, init=False, eq=False, repr=False)
class GateOptions(CommonOptions):
    """The options of the commands that report findings."""

    ignore: tuple[str, ...] = option(TEXTS, RULES, "Drop the findings with this code.", "CODE")
    strict: bool = option(SWITCH, RULES, "Fail on warnings too.")


@dataclass(frozen=True, init=False, eq=False, repr=False)
class CheckOptions(GateOptions, BindingOptions):
    """The options of `check`."""

    max_size: str | None = option(LABEL, RULES, "Fail above this size, such as 400MiB.", "SIZE")
    pypi: bool = option(SWITCH, RULES, "Add PyPI's upload rules.")
    require_symbol: tuple[str, ...] = option(TEXTS, RULES, "These files must define such a symbol.", "GLOB=SYMBOL")
    forbid_symbol: tuple[str, ...] = option(TEXTS, RULES, "These files must define no such symbol.", "GLOB=SYMBOL")
    require_gpu: tuple[str, ...] = option(
        TEXTS, RULES, "GPU targets of the project's own code, or of each of these files: sm_90a,gfx942.", "[GLOB=]LIST"
    )


@dataclass(frozen=True, init=False, eq=False, repr=False)
class SmokeOptions(GateOptions):
    """The options of `smoke`."""

    run: tuple[str, ...] = option(
        TEXTS, ENVIRONMENT, "Also run this shell command, and watch what it loads.", "COMMAND"
    )
    python: str | None = option(TEXT, ENVIRONMENT, "The interpreter. Default: the one that runs wheelsmith.", "PATH")
    find_links: tuple[str, ...] = option(TEXTS, ENVIRONMENT, "Look for requirements here too.", "DIR")
    no_deps: bool = option(SWITCH, ENVIRONMENT, "Install no requirements.")
    skip_import: tuple[str, ...] = option(TEXTS, ENVIRONMENT, "Do not import these modules by themselves.", "GLOB")
    timeout: float | None = option(SECONDS, ENVIRONMENT, "Time for each import or command. Default: 120.", "SECONDS")

    exclude: tuple[str, ...] = option(TEXTS, LIBRARIES, "These libraries may come from this host.", "GLOB")
    mode: str | None = option(TEXT, STACK, "With system, the stacks' libraries may come from this host.", "MODE")
    stack: tuple[Path, ...] = option(PATHS, STACK, "Add to or override the stack data.", "FILE")


COMMANDS: dict[str, type[CommonOptions]] = {
    "bundle": BundleOptions,
    "shrink": ShrinkOptions,
    "retag": RetagOptions,
    "edit": EditOptions,
    "inspect": SupplierOptions,
    "check": CheckOptions,
    "smoke": SmokeOptions,
    "diff": CommonOptions,
}
