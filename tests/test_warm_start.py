import os
import shutil
import subprocess
import sys

import pytest

from async_pathfinder import sync
from async_pathfinder._formats import page_profiles, start_profiles
from async_pathfinder._formats.start_profiles import FILE, FOLDER, LIBRARY, NAME, Entry
from benchmarks.mounts import SlowMount, evict

from .conftest import needing_tools

#: Megabytes of constants, of which `answer` touches as many as it is told.
BIG = """
const char table[32 << 20] = {1};
int answer(int megabytes) {
    int sum = 0;
    // Backwards, or the kernel would read ahead by itself.
    for (int at = megabytes << 20; at > 0; at -= 4096) sum += table[at - 1];
    return sum;
}
"""
APP = """
import ctypes, os
from . import {modules}
open(__path__[0] + "/data.json").read()
native = ctypes.CDLL(__path__[0] + "/libbig.so")
native.answer(int(os.environ.get("MEGABYTES", 8)))
"""
START = "with sync.warm_start(): import app\nshow(app.m0.value)"


@pytest.fixture
def store(machine):
    machine.file("site/app-1.0.dist-info/RECORD")
    machine.file("site/app/__init__.py", APP.format(modules=", ".join(f"m{n}" for n in range(40))))
    for number in range(40):
        machine.file(f"site/app/m{number}.py", "value = 42")
    machine.file("site/app/data.json", "{}")
    machine.library("site/app/libbig.so", code=BIG)
    machine.set(PYTHONDONTWRITEBYTECODE="")
    machine.run("import app; show(0)")
    return machine.root / "cache/page-profiles"


def profile(store):
    (value,) = page_profiles.decode(store.read_bytes()).values()
    return {os.path.basename(entry.path): entry for entry in start_profiles.decode(value)}


def megabytes(entry):
    return sum(size for _, size in page_profiles.unpack_runs(entry.runs, entry.size)) >> 20


def replace_profile(store, entries):
    (key,) = page_profiles.decode(store.read_bytes())
    store.write_bytes(page_profiles.encode({key: start_profiles.encode(entries)}))


def test_it_learns_folders_files_and_pages_and_none_of_the_users_data(machine, store):
    secret = machine.file("work/secret.txt")
    machine.file("work/mine.py")
    machine.link("site/app/elsewhere", machine.root / "work")
    code = f"""
        sys.path.insert(0, os.getcwd())
        with sync.warm_start():
            import app, mine
            open({secret!r}), os.listdir(os.getcwd())
            open(app.__path__[0] + "/elsewhere/secret.txt")
            open(app.__path__[0] + "/log.txt", "w")
        show(0)
    """
    machine.run(code, cwd=machine.root / "work")
    learned = profile(store)
    assert [learned[name].kind for name in ("app", "data.json", "m7.py")] == [FOLDER, FILE, NAME]
    assert 8 <= megabytes(learned["libbig.so"]) < 16
    assert [word for word in (b"secret", b"mine", b"log.txt") if word in store.read_bytes()] == []


@pytest.mark.parametrize("twin", ["sync", "async"])
def test_a_learned_start_on_a_slow_mount_overlaps_its_requests(machine, store, twin):
    code = """
        import asyncio, resource
        async def main():
            async with ap.warm_start("worker"): import app
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_majflt
        if TWIN == "async": asyncio.run(main())
        else:
            with sync.warm_start("worker"): import app
        show(resource.getrusage(resource.RUSAGE_THREAD).ru_majflt - before)
    """.replace("TWIN", repr(twin))

    def cold_start():
        with needing_tools():
            slow = SlowMount(machine.site, 0.002, machine.root / "mounted")
        with slow:
            machine.search(slow.path)
            return machine.run(code), slow.most_at_once(), slow.counts()[1]

    (plain_faults, _, plain_bytes), (faults, at_once, read) = cold_start(), cold_start()
    assert faults < plain_faults / 5
    assert at_once >= 8
    assert read <= 1.2 * plain_bytes


def test_it_learns_again_only_when_the_start_has_changed(machine, store):
    machine.run(START)
    written = store.stat().st_mtime_ns
    machine.run(START)
    assert store.stat().st_mtime_ns == written
    machine.set(MEGABYTES=20)
    machine.run(START)
    assert megabytes(profile(store)["libbig.so"]) >= 20
    machine.file("site/app/m0.py", "from . import added; value = 43")
    machine.file("site/app/added.py")
    assert machine.run(START) == 43
    assert "added.py" in profile(store)


def test_an_unchanged_start_is_not_studied_and_one_new_file_is(machine, store):
    code = """
        with sync.warm_start():
            import app
            [open(f"{app.__path__[0]}/{name}") for name in os.environ.get("MORE", "").split()]
        from async_pathfinder._fetch import saving
        show(saving.finish(30)[0][0])
    """
    machine.run(code)
    assert machine.run(code) == "already knew this start"
    machine.file("site/app/more.json")
    machine.set(MORE="more.json")
    assert machine.run(code).startswith("learned ")
    assert "more.json" in profile(store)


def test_mapped_weights_do_not_hide_that_a_library_is_used_more(machine, store):
    weights = machine.file("work/weights")
    os.truncate(weights, 400 << 20)
    code = f"""
        import mmap
        with sync.warm_start(), open({str(weights)!r}) as file:
            import app
            mapped = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
            show(sum(mapped[::4096]))
    """
    machine.run(code)
    before = megabytes(profile(store)["libbig.so"])
    machine.set(MEGABYTES=14)
    machine.run(code)
    assert megabytes(profile(store)["libbig.so"]) > before


def test_a_file_that_an_upgrade_adds_is_learned(machine, store):
    code = f"with sync.warm_start(): show(attempt(lambda: open('{machine.site}/app/new').read()))"
    machine.file("site/app-1.0.dist-info/RECORD", "app/__init__.py,,")
    machine.run(code)
    machine.file("site/app/new", "text")
    machine.run(code)
    assert profile(store)["new"].kind == FILE


def test_a_dead_root_does_not_stop_the_fetch_from_the_others(machine, store, mount):
    machine.run(START)
    machine.file("remote/file")
    dead = mount(machine.root / "remote")
    library = profile(store)["libbig.so"]
    remote = [Entry(FILE, str(dead.path), f"{dead.path}/file")]
    replace_profile(store, [*remote, library])
    evict([library.path])
    dead.hang()
    sent = machine.run("""
        import time
        sent, send = [], os.sendfile
        os.sendfile = lambda *args: sent.append(send(*args))
        sys.modules["app"] = sys
        with sync.warm_start():
            for _ in range(2000):
                if sum(sent) >> 20 < 8: time.sleep(0.01), os.listdir("/")
            show(sum(sent) >> 20)
            sys.stdout.flush(); os._exit(0)
    """)
    assert sent >= 8


def test_an_upgraded_library_of_the_same_name_is_learned_again(machine, store):
    machine.run(START)
    before = profile(store)["libbig.so"].size
    machine.library("site/app/libbig.so", code=BIG.replace("32 << 20", "33 << 20"))
    machine.run(START)
    assert profile(store)["libbig.so"].size > before


@pytest.mark.parametrize(("seconds", "is_quick"), [(60, True), (-1, False)])
def test_of_a_quick_disk_only_the_libraries_are_fetched(machine, store, seconds, is_quick):
    machine.run(START)
    evict([machine.site / "app/libbig.so"])
    opened = machine.run(f"""
        from async_pathfinder._start import replay
        replay._QUICK_SECONDS = {seconds}
        seen, sent, send = set(), [], os.sendfile
        os.sendfile = lambda *args: sent.append(send(*args))
        sys.addaudithook(lambda event, args: event == "open" and seen.add(str(args[0])))
        sys.modules["app"] = sys
        with sync.warm_start(): settled_threads(1)
        show([sum("/app/__pycache__/" in path for path in seen), sum(sent) >> 20])
    """)
    small_files, library_megabytes = opened
    assert small_files < 20 if is_quick else small_files == 41
    assert library_megabytes >= 8


def test_the_command_learns_for_a_container_with_a_read_only_cache(machine, store):
    result = machine.command("warm", "--import", "app", "--name", "web")
    assert result.stdout.splitlines()[-1].startswith("learned ")
    assert "already knew" in machine.command("warm", "--import", "app", "--name", "web").stdout
    spy = """
        sizes, real_call = [], os.sendfile
        os.sendfile = lambda *args: sizes.append(real_call(*args))
        descriptor = os.open({library!r}, os.O_RDONLY)
        os.fsync(descriptor), os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        os.access = lambda *args: False
        with sync.warm_start("web"): import app
        show(sum(sizes) >> 20)
    """
    assert machine.run(spy.format(library=str(machine.site / "app/libbig.so"))) >= 8
    failed = machine.command("warm", "--import", "no_such_module")
    assert (failed.returncode, "cannot import no_such_module" in failed.stderr) == (1, True)
    machine.set(ASYNC_PATHFINDER_CACHE_DIR="/proc/none")
    assert "nothing was learned: /proc/none" in machine.command("warm", "--import", "app").stderr


def test_an_exception_and_a_fork_inside_the_block(machine, store):
    def start():
        try:
            with sync.warm_start():
                import app

                if not (child := os.fork()):
                    raise SystemExit(7)
                raise KeyError(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), app.m0.value)
        except KeyError as error:
            return error.args

    assert machine.run(start) == [7, 42]
    assert "libbig.so" in profile(store)
    machine.run("try:\n with sync.warm_start(): 1 / 0\nexcept ArithmeticError: show(0)")
    assert "libbig.so" in profile(store)


def test_many_processes_learn_at_once(machine, store):
    processes = [
        subprocess.Popen(machine.python(START), stdout=subprocess.DEVNULL) for _ in range(8)
    ]
    assert [process.wait() for process in processes] == [0] * 8
    assert "libbig.so" in profile(store)
    assert os.listdir(store.parent) == [store.name]


@pytest.mark.parametrize("damage", ["garbage", "foreign", "fifo", "hung"])
def test_a_bad_store_changes_nothing(machine, store, mount, damage):
    machine.run(START)
    (key,) = page_profiles.decode(store.read_bytes())
    if damage == "hung":
        dead = mount(store.parent)
        dead.hang()
        machine.set(ASYNC_PATHFINDER_CACHE_DIR=dead.path)
    elif damage == "fifo":
        store.unlink()
        os.mkfifo(store)
    else:
        store.write_bytes(
            page_profiles.encode({key: b"\xff" * 99}) if damage == "foreign" else b"x"
        )
    assert machine.run(START) == 42
    assert damage in ("fifo", "hung") or "libbig.so" in profile(store)


def test_a_profile_opens_only_regular_files_below_its_roots(machine, store):
    machine.run(START)
    machine.file("outside/file", "x" * 99)
    os.mkfifo(machine.site / "fifo")
    machine.link("site/link", machine.root / "outside/file")
    machine.link("site/folder", machine.root / "outside")
    root, names = str(machine.site), ["absent", "fifo", "link", "folder/file", "app/data.json"]
    entries = [Entry(kind, root, f"{root}/{n}", 99) for kind in (FILE, LIBRARY) for n in names]
    replace_profile(store, [Entry(FOLDER, root, f"{root}/folder"), *entries])
    code = f"""
        from async_pathfinder._start import replay
        replay._QUICK_SECONDS = -1
        seen = set()
        events = "open", "os.listdir"
        sys.addaudithook(lambda event, args: event in events and seen.add(str(args[0])))
        with sync.warm_start():
            settled_threads(1)
            show(sorted(path for path in seen if path.startswith({root + "/"!r})))
    """
    assert machine.run(code) == [f"{root}/app/data.json"]
    with pytest.raises(Exception, match="not the profile"):
        start_profiles.decode(start_profiles.encode([Entry(FILE, root, f"{root}/../outside/file")]))


def test_the_limits():
    entries = [Entry(FILE, "/root", f"/root/{n}") for n in range(30_000)]
    assert len(start_profiles.decode(start_profiles.encode(entries))) == 20_000
    entries = [Entry(FILE, f"/{n % 2}" * 99, f"/{n % 2}" * 99 + "/file") for n in range(20_000)]
    assert len(start_profiles.encode(entries)) <= 2 << 20


def test_with_profiles_off_the_block_just_runs(machine, store):
    machine.set(ASYNC_PATHFINDER_PROFILES="off")
    assert machine.run(START) == 42
    assert not store.parent.exists()


def test_a_lighter_start_fetches_no_library_of_a_package_that_it_does_not_import(
    machine, store, mount
):
    slow = mount(machine.site, 0.001)
    machine.search(slow.path)
    machine.run(START)
    assert profile(store)["libbig.so"].package == "app"
    evict(list(slow.path.rglob("*.*[co]")))
    before = slow.counts()[1]
    machine.run("with sync.warm_start(): settled_threads(1)\nshow(0)")
    assert 0 < slow.counts()[1] - before < 1 << 20


def test_data_beside_packages_of_pip_install_target_is_not_recorded(machine, store):
    secrets = [machine.file(f"site/{name}") for name in (".env", "uploads/alice.pdf", "app.csv")]
    machine.run(f"with sync.warm_start(): import app; [*map(open, {secrets!r})]\nshow(0)")
    assert profile(store).keys() & {".env", "alice.pdf", "app.csv", "data.json"} == {"data.json"}


def test_blocks_of_one_name_add_up_and_an_early_exit_takes_nothing_away(machine, store):
    machine.run("with sync.warm_start():\n with sync.warm_start(): pass\n" + START)
    assert "libbig.so" in profile(store)
    machine.run("show(0)\nwith sync.warm_start(): sys.exit()")
    assert "libbig.so" in profile(store)


def test_processes_that_learn_different_names_keep_each_others(machine, store):
    codes = (START.replace("start()", f"start('{number}')") for number in range(6))
    processes = [
        subprocess.Popen(machine.python(code), stdout=subprocess.DEVNULL) for code in codes
    ]
    assert [process.wait() for process in processes] == [0] * 6
    assert len(page_profiles.decode(store.read_bytes())) == 6


def linked_as_a_folder(machine):
    machine.link("view/app", machine.site / "app")
    return {"sites": [machine.root / "view"]}


def linked_file_by_file(machine):
    shutil.copytree(machine.site, machine.root / "view", copy_function=os.symlink)
    return {"sites": [machine.root / "view"]}


def on_a_relative_path(machine):
    return {"before": "sys.path.insert(0, 'site')", "cwd": machine.root}


def in_the_working_folder(machine):
    return {"before": "sys.path.insert(0, '')", "cwd": machine.site}


def imported_by_a_finder(machine):
    before = f"""if True:
        from importlib.machinery import PathFinder
        class Editable:
            def find_spec(name, *_):
                return PathFinder.find_spec(name, [{str(machine.site)!r}])
        sys.meta_path.append(Editable)"""
    return {"before": before}


def with_bytecode_elsewhere(machine):
    machine.set(PYTHONPYCACHEPREFIX=machine.root / "bytecode")
    return {"sites": [machine.site]}


@pytest.mark.parametrize(
    "layout",
    [
        linked_as_a_folder,
        linked_file_by_file,
        on_a_relative_path,
        in_the_working_folder,
        imported_by_a_finder,
        with_bytecode_elsewhere,
    ],
)
def test_a_package_is_learned_however_it_is_installed(machine, store, layout):
    how = layout(machine)
    sites = [str(site) for site in how.pop("sites", [])]
    code = f"sys.path[:] = [one for one in sys.path if one != {str(machine.site)!r}] + {sites!r}"
    machine.run(f"{code}\n{how.pop('before', '')}\n{START}", **how)
    learned = profile(store)
    assert megabytes(learned["libbig.so"]) >= 8
    assert learned[f"m7.{sys.implementation.cache_tag}.pyc"].kind == FILE


def test_a_source_that_was_only_compiled_is_not_fetched(machine, store):
    shutil.rmtree(machine.site / "app/__pycache__")
    machine.run(START)
    assert profile(store)["m7.py"].kind == NAME


@pytest.mark.parametrize("work", ["with sync.warm_start(): import app", "sync.load('cudart')"])
def test_learning_imports_nothing_behind_the_applications_back(machine, store, work):
    machine.runtime(12)
    code = f"""
        {work}
        before = set(sys.modules)
        settled_threads(1)
        show(sorted(sys.modules.keys() - before))
    """
    machine.run("with sync.warm_start(): import colorsys\nshow(0)")
    slow = "import os, time; make = os.makedirs"
    slow += "; os.makedirs = lambda *args, **named: time.sleep(0.1) or make(*args, **named)"
    assert machine.run(code, before=slow) == []
    assert b"libbig" in store.read_bytes() or len(page_profiles.decode(store.read_bytes())) == 2


def test_learning_asks_a_slow_disk_for_many_files_at_once(machine, store, mount):
    names = [machine.file(f"remote/site-packages/{number}") for number in range(200)]
    slow = mount(machine.root / "remote", 0.01)
    machine.search(slow.path / "site-packages")
    # These opens are only announced, so the disk has not been asked about them yet.
    machine.run(f"""
        with sync.warm_start():
            for number in range(200):
                sys.audit("open", f"{slow.path}/site-packages/{{number}}", "r", 0)
        show(0)
    """)
    assert profile(store).keys() >= {*map(os.path.basename, names)}
    assert slow.most_at_once() >= 8


@pytest.mark.parametrize("words", [["--import", "json"], ["cudart"]])
def test_the_command_says_that_the_cache_does_not_answer(machine, store, mount, words):
    machine.runtime(12)
    dead = mount(machine.site / "app")
    dead.hang()
    machine.set(ASYNC_PATHFINDER_CACHE_DIR=dead.path)
    result = machine.command("warm", "--timeout", "1", *words)
    assert "the cache folder does not answer" in result.stderr
    assert result.returncode == ("--import" in words)


def test_one_block_can_be_entered_twice_at_once(machine, store):
    machine.run("block = sync.warm_start()\nwith block, block: import app\nshow(0)")
    assert "libbig.so" in profile(store)


def test_no_file_takes_a_start_past_its_limit_on_bytes(machine, store):
    machine.run(START)
    evict([machine.site / "app/libbig.so"])
    sent = machine.run("""
        from async_pathfinder._start import replay
        replay.MAX_FETCHED_BYTES = 4 << 20
        sent, send = [], os.sendfile
        os.sendfile = lambda *args: sent.append(send(*args))
        sys.modules["app"] = sys
        with sync.warm_start(): settled_threads(1)
        show(sum(sent))
    """)
    assert sent <= 4 << 20


def test_a_project_on_the_path_keeps_its_code_out_and_its_environment_in(machine, store):
    machine.file("repo/mine/secret.py")
    site = machine.root / "repo/mine/venv/site-packages"
    machine.file(site / "host/vendored/inner/__init__.py", "open(__path__[0] + '/table.json')")
    machine.file(site / "host/vendored/inner/table.json")
    machine.search(machine.root / "repo", site)
    machine.set(PYTHONPYCACHEPREFIX=machine.root)
    code = f"""
        with sync.warm_start():
            import mine.secret
            sys.path += [os.getcwd(), "{site}/host/vendored"]
            import inner
            sys.path.pop()
        show(0)
    """
    machine.run(code, cwd=machine.root / "repo/mine")
    assert "table.json" in profile(store)
    assert b"secret" not in store.read_bytes()


@pytest.mark.parametrize("disk", ["slow", "local"])
def test_load_for_fetches_a_packages_code_from_a_slow_disk_only(machine, store, mount, disk):
    machine.runtime(12)
    machine.library("site/app/_C.so", needs=["libcudart.so.12"])
    files = ["_C.so", "tests/test_app.py", *(f"m{number}.py" for number in range(40))]
    machine.file("site/app-1.0.dist-info/RECORD", "".join(f"app/{name},,\n" for name in files))
    machine.search(mount(machine.site, 0.003).path if disk == "slow" else machine.site)
    opened = machine.run("""
        seen = set()
        sys.addaudithook(lambda event, args: event == "open" and seen.add(str(args[0])))
        sync.load_for("app")
        settled_threads(1)
        show(sum("/app/" in path and path.endswith(".pyc") for path in seen))
    """)
    assert opened == (40 if disk == "slow" else 0)
