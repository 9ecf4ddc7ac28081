package shop;

import java.util.LinkedList;
import java.util.List;

/** Planted fault: manifests are kept for reprinting, and the job that should clear them was never written. */
class ManifestService {
    record Manifest(int lorry, List<byte[]> pages) {}

    private final List<Manifest> issued = new LinkedList<>();

    synchronized Manifest issue(int lorry) {
        Manifest manifest = new Manifest(lorry, Documents.pages("Lorry " + lorry, 5));
        issued.add(manifest);
        return manifest;
    }
}
