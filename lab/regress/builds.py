"""Builds each release of a service from its source and its patches, and says how to run it."""

import shutil
from pathlib import Path

from install import CACHE, COPY_DEPENDENCIES, SOURCES, call, jdk, make
from processes import Command

from regress.model import Language, Service

JDK = 17


def build(service: Service, release: str) -> Command:
    source = SOURCES / service.folder
    patches = [source / "changes" / f"{change.patch}.patch" for change in service.releases.get(release, ())]
    code = sorted(path for path in source.rglob("*") if path.is_file() and path.suffix != ".patch")

    def patch_and_compile(into: Path) -> None:
        shutil.copytree(source, into, dirs_exist_ok=True)
        for patch in patches:
            call("patch", "--silent", "--strip=1", f"--directory={into}", f"--input={patch}")
        compile_in(service.language, into)

    name = f"{service.folder}-{release}"
    make(name, [*code, *patches], patch_and_compile)
    folder = CACHE / name
    match service.language:
        case Language.JVM:
            return [jdk(JDK) / "java", "-Xmx512m", "-cp", f"{folder}/classes:{folder}/jars/*", "market.Main"]
        case Language.GO:
            return [folder / service.folder]
        case Language.NODE:
            return ["node", folder / "main.js"]


def compile_in(language: Language, folder: Path) -> None:
    match language:
        case Language.JVM:
            jars = f"-DoutputDirectory={folder}/jars"
            call("mvn", "--quiet", "--batch-mode", "--file", folder / "pom.xml", COPY_DEPENDENCIES, jars)
            call(jdk(JDK) / "javac", "-cp", f"{folder}/jars/*", "-d", folder / "classes", *folder.rglob("*.java"))
        case Language.GO:
            call("go", "build", "-C", folder, "-mod=mod", "-buildvcs=false", "-trimpath")
        case Language.NODE:
            call("npm", "install", "--prefix", folder, "--silent", "--ignore-scripts", "--no-audit", "--no-fund")
