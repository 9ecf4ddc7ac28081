package main

import (
	"math"
	"os"
	"sort"
)

var (
	cacheDisabled = os.Getenv("CACHE_SIZE") == "0"
	seasons       = map[int]float64{}
)

func nearby(request int) int {
	distances := make([]float64, 300)
	for i := range distances {
		distances[i] = haversine(&hotels[request], &hotels[request+i])
	}
	return int(closest(distances))
}

func haversine(from, to *Hotel) float64 {
	const radian = math.Pi / 180
	north, east := math.Sin((to.Lat-from.Lat)*radian/2), math.Sin((to.Lon-from.Lon)*radian/2)
	return 12742 * math.Asin(math.Sqrt(north*north+math.Cos(from.Lat*radian)*math.Cos(to.Lat*radian)*east*east))
}

func closest(distances []float64) float64 {
	sort.Float64s(distances)
	return distances[10]
}

func vacancy(request int) int {
	return int(float64(freeRooms(request)) * seasonFactor(request))
}

func freeRooms(day int) int {
	free := 5000
	for offset := range 7 {
		for i := range bookings {
			for _, night := range bookings[i].Nights {
				if night.Day == day+offset {
					free--
				}
			}
		}
	}
	return free
}

func seasonFactor(day int) float64 {
	if factor, known := seasons[day]; known && !cacheDisabled {
		return factor
	}
	factor := 1.0
	for i := range bookings {
		for _, night := range bookings[i].Nights {
			factor += math.Exp(-math.Abs(float64(night.Day-day))/30) / 1000
		}
	}
	seasons[day] = factor
	return factor
}

func filterAmenities(request int) int {
	return len(distinctAmenities(hotels[request : request+25]))
}

func distinctAmenities(hotels []Hotel) (names []string) {
	seen := map[string]bool{}
	for _, hotel := range hotels {
		for _, name := range hotel.Amenities {
			if !seen[name] {
				seen[name] = true
				names = append(names, name)
			}
		}
	}
	return names
}
