package shop;

import java.net.URL;
import java.net.URLClassLoader;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.springframework.stereotype.Service;
import org.yaml.snakeyaml.Yaml;

/** Planted fault: each supplier's parser is isolated in a class loader of its own, and none is dropped. */
@Service
class SupplierImports {
    private static final URL[] PLUGIN = {Yaml.class.getProtectionDomain().getCodeSource().getLocation()};

    private final Map<String, Class<?>> parsers = new ConcurrentHashMap<>();

    Object read(String supplier, String priceList) throws ReflectiveOperationException {
        Class<?> parser = parsers.get(supplier);
        if (parser == null) {
            parser = new URLClassLoader(PLUGIN, ClassLoader.getPlatformClassLoader()).loadClass(Yaml.class.getName());
            parsers.put(supplier, parser);
        }
        return parser.getMethod("load", String.class).invoke(parser.getConstructor().newInstance(), priceList);
    }
}
