package shop;

import java.io.IOException;
import java.util.concurrent.Semaphore;

class ExportService {
    private final Semaphore slots = new Semaphore(3);
    private final ArchiveClient archive;

    ExportService(ArchiveClient archive) {
        this.archive = archive;
    }

    String export(int day) throws IOException, InterruptedException {
        slots.acquire();
        try {
            return archive.store("stock-" + day + ".csv");
        } finally {
            slots.release();
        }
    }
}
