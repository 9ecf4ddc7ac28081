package shop;

import java.util.Arrays;

/** Finds the shortest walk past some shelves, by dynamic programming over their subsets. Not safe for two threads. */
class TourSolver {
    private int[] lengths = new int[0];

    int shortest(int stops) {
        int subsets = 1 << stops;
        if (lengths.length < subsets * stops) {
            lengths = new int[subsets * stops];
        }
        Arrays.fill(lengths, 0, subsets * stops, Integer.MAX_VALUE / 2);
        lengths[stops] = 0;
        for (int seen = 1; seen < subsets; seen++) {
            for (int last = 0; last < stops; last++) {
                for (int next = 0; next < stops; next++) {
                    int step = Math.abs(last * 7 % 11 - next * 7 % 11) + Math.abs(last - next);
                    int to = (seen | 1 << next) * stops + next;
                    lengths[to] = Math.min(lengths[to], lengths[seen * stops + last] + step);
                }
            }
        }
        return lengths[(subsets - 1) * stops];
    }
}
