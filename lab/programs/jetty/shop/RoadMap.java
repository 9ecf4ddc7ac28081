package shop;

import java.util.ArrayList;
import java.util.List;
import java.util.Random;

/** The whole road network, loaded at the start. Planted fault: a change asks for a full collection. */
class RoadMap {
    private static class Junction {
        final Junction[] roads = new Junction[3];
        boolean closed;
    }

    private final List<Junction> junctions;

    RoadMap(int size) {
        junctions = new ArrayList<>(size);
        for (int number = 0; number < size; number++) {
            junctions.add(new Junction());
        }
        Random survey = new Random(size);
        for (Junction junction : junctions) {
            for (int exit = 0; exit < junction.roads.length; exit++) {
                junction.roads[exit] = junctions.get(survey.nextInt(size));
            }
        }
    }

    boolean close(int number) {
        Junction junction = junctions.get(number % junctions.size());
        junction.closed = true;
        System.gc();
        return junction.closed;
    }
}
