package shop;

import org.apache.commons.pool2.BasePooledObjectFactory;
import org.apache.commons.pool2.PooledObject;
import org.apache.commons.pool2.impl.DefaultPooledObject;
import org.apache.commons.pool2.impl.GenericObjectPool;
import org.apache.hc.client5.http.classic.HttpClient;

class LabelService {
    private final GenericObjectPool<LabelPrinter> printers;

    LabelService(HttpClient http, String url) {
        printers = new GenericObjectPool<>(new BasePooledObjectFactory<LabelPrinter>() {
            @Override
            public LabelPrinter create() {
                return new LabelPrinter(http, url);
            }

            @Override
            public PooledObject<LabelPrinter> wrap(LabelPrinter printer) {
                return new DefaultPooledObject<>(printer);
            }
        });
        printers.setMaxTotal(4);
    }

    String label(int parcel) throws Exception {
        LabelPrinter printer = printers.borrowObject();
        try {
            return printer.print(parcel);
        } finally {
            printers.returnObject(printer);
        }
    }
}
