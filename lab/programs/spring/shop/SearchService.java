package shop;

import java.util.List;
import org.springframework.stereotype.Service;

@Service
class SearchService {
    List<String> find(String words) {
        return RequestContext.current().note("search", Tiles.of(words, 48));
    }
}
